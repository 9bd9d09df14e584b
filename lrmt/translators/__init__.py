"""Translators: a spec that can be stored, and the object that it loads."""
