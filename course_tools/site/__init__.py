"""`course site`: the lessons, the decks and the manual as a website, built by Sphinx."""
