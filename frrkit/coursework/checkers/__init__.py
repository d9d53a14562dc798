"""The tests of the built-in assignments. Students import them, so they need no extra."""
