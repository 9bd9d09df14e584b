"""The tone sweep: model × prompt × k, judged with no references."""
