"""Small real run folders, with no report."""

from importlib import resources

from lrmt.corpus.read import read_pairs
from lrmt.languages import resolve_language
from lrmt.report.results import Results
from lrmt.report.systems import best_json, systems_by_direction
from lrmt.runs.folder import BEST, Run
from lrmt.translators.evaluation import EvaluationSet, evaluate, spec_key


def sample(split, source, target):
    return read_pairs(resources.files("lrmt") / "sample" / f"{split}.tsv", source, target)


def write_run(location, specs_for, sentences=slice(None), translator=None):
    """`specs_for(folder)` stores what its specs need, and gives them by direction."""
    with Run.write(location, "train") as run:
        run.start("train", {}, {})
        specs, cells = specs_for(run.folder), []
        for direction, spec in specs.items():
            languages = [resolve_language(code) for code in direction.split("-")]
            loaded = translator or spec.load(run.folder)
            for split in ("dev", "test"):
                pairs = sample(split, *languages)
                data = EvaluationSet(*languages, split, pairs.sources[sentences], pairs.targets[sentences])
                cells.append(evaluate(run, spec.kind, spec, data, loaded))
        run.set_cells(cells, {spec_key(spec): spec.model_dump(mode="json") for spec in specs.values()})
        results = Results(run)
        run.folder.write_json(BEST, best_json(results, systems_by_direction(results)))
    return location


def many_shot_specs(folder, temperature=0.7):
    """Two directions over one tiny model, each with a prefix of its own."""
    import pyarrow as pa

    from lrmt.prompts.prompter import Decoding
    from lrmt.translators.kinds.prompted import PromptedSpec
    from lrmt.translators.model import Model
    from tests.tiny_models import save_tiny_model

    save_tiny_model(folder.path("model/tiny"))
    model, specs = Model(name="tiny", directory="model/tiny", dtype="float32").pinned(folder), {}
    for direction in ("eng-jav", "jav-eng"):
        pairs, file = sample("train", *direction.split("-")), f"model/{direction}.parquet"
        examples = [
            f"{source}\n{target}" for source, target in zip(pairs.sources, pairs.targets, strict=True)
        ]
        folder.write_table(file, pa.table({"example": examples}))
        decoding = Decoding(temperature=temperature, max_tokens=4)
        specs[direction] = PromptedSpec(model=model, demonstrations=file, examples=40, decoding=decoding)
    return specs


def neural_specs(folder):
    from lrmt.translators.kinds.neural import NeuralSpec
    from tests.tiny_nllb import save_tiny_nllb

    save_tiny_nllb(folder.path("model/hf"), init_std=0.5)
    tags = {"eng": "eng_Latn", "ind": "ind_Latn"}
    spec = NeuralSpec.store(folder, "model", tags, beam_size=1, max_output_tokens=6, compute_type="float32")
    return {"eng-ind": spec, "ind-eng": spec}
