"""Translation metrics and the tests of their differences."""
