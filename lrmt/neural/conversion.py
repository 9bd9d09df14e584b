"""From the Hugging Face layout to CTranslate2's."""

import shutil
from pathlib import Path

from ctranslate2.converters.transformers import M2M100Loader
from tokenizers import Tokenizer

from lrmt.neural.checkpoint import load_model
from lrmt.neural.decoding import MAX_TOKENS
from lrmt.neural.pieces import END


def convert(checkpoint: Path, output: Path) -> None:
    """Weights stay in float32, from which every compute type is made on loading."""
    model = load_model(checkpoint)
    for stack in (model.model.encoder, model.model.decoder):  # transformers extends these as it goes
        positions = stack.embed_positions
        positions.make_weights(MAX_TOKENS + positions.offset, positions.embedding_dim, positions.padding_idx)
    spec = M2M100Loader().get_model_spec(model)

    # By id: the library's own converter goes by order, which shifts every token after a gap.
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokens = [tokenizer.id_to_token(id) or f"<spare row {id}>" for id in range(model.config.vocab_size)]
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    spec.config.decoder_start_token = END
    spec.validate()
    spec.optimize()
    spec.save(str(output))
    shutil.copyfile(checkpoint / "tokenizer.json", output / "tokenizer.json")
