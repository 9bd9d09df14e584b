"""Engines turn prompts into completions. They need only torch and transformers, or their own client."""
