"""repair, loop and cycle: an agent proposes patches, and one supervisor validates them."""
