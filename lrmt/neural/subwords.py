"""One SentencePiece vocabulary for all of a model's languages, as a Hugging Face tokenizer."""

import io
from collections.abc import Iterable, Sequence
from functools import lru_cache
from random import Random

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

START, PAD, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")
MAX_SAMPLE = 2_000_000
"""The most texts that the vocabulary is learned from."""

_NORMALIZER = normalizers.Sequence(
    [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
)


def split_words(text: str) -> list[str]:
    """No piece spans a space, so these can be cut into pieces one by one."""
    return _NORMALIZER.normalize_str(text).split(" ")


def learn_tokenizer(texts: Iterable[str], size: int, tags: Sequence[str], seed: int) -> Tokenizer:
    """Up to `size` pieces, beside the alphabet. Characters that the texts lack are spelled in bytes."""
    import sentencepiece

    distinct = list(dict.fromkeys(map(_NORMALIZER.normalize_str, texts)))
    sample = Random(seed).sample(distinct, MAX_SAMPLE) if len(distinct) > MAX_SAMPLE else distinct
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_writer=stored,
        vocab_size=size + len(set().union(*sample)) + 256 + len(SPECIAL_TOKENS),
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        bos_id=START,
        pad_id=PAD,
        eos_id=END,
        unk_id=UNKNOWN,
        num_threads=4,  # fixed, since the pieces depend on it
        minloglevel=2,
    )
    learned = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())
    pieces = [(learned.id_to_piece(index), learned.get_score(index)) for index in range(len(learned))]
    tokenizer = Tokenizer(models.Unigram(pieces, UNKNOWN, byte_fallback=True))
    tokenizer.normalizer = _NORMALIZER
    # Cutting at "<" keeps a text such as "</s>" or "<0x41>" from matching the piece of that name.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Split("<", "merged_with_previous")]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    tokenizer.add_special_tokens([*SPECIAL_TOKENS, *tags])
    return tokenizer


class Segmenter:
    """Cuts words into pieces. Subword dropout (Provilkov et al., 2020) cuts a piece again, at random."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.encode_special_tokens = True  # users' text never becomes a tag
        ids = tokenizer.get_vocab(with_added_tokens=False)
        self._halves = {
            index: [
                (ids[piece[:cut]], ids[piece[cut:]])
                for cut in range(1, len(piece))
                if piece[:cut] in ids and piece[cut:] in ids
            ]
            for piece, index in ids.items()
            if not piece.startswith("<")
        }
        self.pieces = lru_cache(1 << 18)(lambda word: tokenizer.encode(word, add_special_tokens=False).ids)

    def sample(self, word: str, dropout: float, random: Random) -> list[int]:
        waiting, pieces = self.pieces(word)[::-1], []
        while waiting:
            piece = waiting.pop()
            if random.random() < dropout and (halves := self._halves.get(piece)):
                waiting += reversed(random.choice(halves))
            else:
                pieces.append(piece)
        return pieces
