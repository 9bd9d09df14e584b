"""The run folder that every experiment writes."""
