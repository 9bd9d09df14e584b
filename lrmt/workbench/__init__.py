"""From the files that people have to clean data, samples, synthetic pairs and statistics."""
