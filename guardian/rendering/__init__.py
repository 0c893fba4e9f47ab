"""Charts, text and files made from results. Nothing here decides anything."""
