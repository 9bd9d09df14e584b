"""Many-shot prompts: their wording, their token ids, and the translation in a reply."""
