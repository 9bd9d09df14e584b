"""NLLB's real classes and layout at a size that a test can train."""

from benchmarks.nllb_checkpoint import save_nllb, shape

TEXTS = [
    "Dr. Ana came. She left. Why? The quick brown fox jumps over the lazy dog!",
    "Saya makan nasi di rumah, dan dia minum air di pasar.",
    "Kami pergi ke sekolah besok pagi; mereka tidur sekarang.",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 <>/_-'\"():",
]


def save_tiny_nllb(directory, texts=TEXTS, num_pieces=200, **config):
    """Writes a checkpoint in the Hugging Face layout, with all of NLLB's language codes."""
    save_nllb(directory, texts, num_pieces, **shape(2, 32, 2) | config)
    return directory
