import unittest

from customers import unique


class LetterCase(unittest.TestCase):
    def test_is_ignored(self):
        self.assertEqual(unique(["Shop", "SHOP"]), ["Shop"])
