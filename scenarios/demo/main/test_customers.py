import unittest

from customers import unique


class Unique(unittest.TestCase):
    def test_keeps_the_order(self):
        self.assertEqual(unique(["b", "a", "b"]), ["b", "a"])
