"""Each feature that features.py times, as its users call it.

`{pairs}` and its like are the input files of a size, `{out}` is a new path, and `{train-phrase}` is a copy
of what that feature wrote.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from feature_visits import translate_lines, work_in_circle


@dataclass(frozen=True)
class Feature:
    name: str
    command: str
    """The words after `lrmt`."""
    python: str | None = None
    job: str | None = None
    """The script in jobs/, which takes the command's words from the first that it does not add itself."""
    job_skips: int = 1
    visit: Callable[[str, Path], str] | None = None
    """For a server: what its callers do once it has printed its address."""
    small: str = "cli python job"
    large: str = "cli"
    """The interfaces that are timed without --all."""

    def interfaces(self) -> list[str]:
        return ["cli", *["python"] * bool(self.python), *["job"] * bool(self.job)]


PAIR = "--source ind --target jav"
SPLITS = f"--dev {{dev}} --test {{test}} {PAIR} --out {{out}}"
DATA_ARGUMENTS = "dev='{dev}', test='{test}', source='ind', target='jav'"
SPLIT_ARGUMENTS = DATA_ARGUMENTS + ", out='{out}'"
BOTH = "cli python"
STEPS = "steps=5 warmup_steps=1 decoding.beam_size=1 decoding.max_output_tokens=8"
SWEEP = "models={chat} budgets=0,128,{top_budget} orders=first,random decoding.max_tokens=4"
TONE = "models={chat} embedder={chat} prompts=direct k=1 decoding.max_tokens=4"


def _training(method: str, settings: str = "", **interfaces: str) -> Feature:
    return Feature(
        f"train-{method}",
        f"train {method} {settings} --train {{pairs}} {SPLITS}",
        f"lrmt.train('{method}', {settings.split()}, train='{{pairs}}', {SPLIT_ARGUMENTS})",
        "train.py",
        **interfaces,
    )


FEATURES = [
    Feature("help", "--help", "lrmt", large=""),
    Feature(
        "corpus-convert",
        f"corpus convert {{pairs}} {PAIR} --out {{out}}.xlsx",
        "lrmt.convert_corpus('{pairs}', '{out}.xlsx', 'ind', 'jav')",
    ),
    Feature("corpus-stats", "corpus stats {pairs}", "lrmt.corpus_statistics('{pairs}')"),
    Feature(
        "corpus-filter",
        f"corpus filter {{pairs}} {PAIR} --test {{test}} --out {{out}}.csv",
        "lrmt.filter_corpus('{pairs}', '{out}.csv', ('ind', 'jav'), tests=['{test}'])",
        "filter.py",
        job_skips=2,
        small=BOTH,
        large="cli job",
    ),
    Feature(
        "corpus-sample",
        "corpus sample {texts} --language jav --tokens 50000 --out {out}.txt",
        "lrmt.sample_corpus('{texts}', '{out}.txt', 'jav', 50_000)",
    ),
    Feature(
        "corpus-lexicon",
        f"corpus lexicon --pairs {{pairs}} {PAIR} --out {{out}}.csv",
        "lrmt.write_induced_lexicon('{pairs}', '{out}.csv', 'ind', 'jav')",
    ),
    Feature(
        "score",
        "score {lines_ind} {lines_jav} --target jav",
        "lrmt.score_files('{lines_ind}', '{lines_jav}', 'jav')",
    ),
    _training("phrase"),
    _training("ibm1"),
    Feature(
        "translate",
        f"translate {{train-phrase}} {{lines_ind}} {PAIR}",
        "lrmt.load_translator('{train-phrase}')"
        ".translate(lrmt.read_texts('{lines_ind}').texts, 'ind', 'jav')",
    ),
    Feature(
        "corpus-synthesize",
        "corpus synthesize {lines_jav} --language jav --into ind --translator {train-ibm1} "
        "--out {out}.parquet",
        "lrmt.synthesize_corpus('{lines_jav}', '{out}.parquet', 'jav', 'ind', '{train-ibm1}')",
        "synthesize.py --replicas=1",
        job_skips=2,
    ),
    Feature(
        "serve",
        "serve {train-ibm1} --port 0",
        "lrmt.serve('{train-ibm1}', port=0)",
        visit=translate_lines,
        small="python",
    ),
    Feature(
        "review-create",
        "review create circle {texts} --kind circle --source jav --target ind --folder {out}",
        "lrmt.create_review('{out}', '{texts}', name='circle', kind='circle', source='jav', target='ind')",
    ),
    Feature(
        "review",
        "review --folder {review-create} --port 0",
        "lrmt.serve_review('{review-create}', port=0)",
        visit=work_in_circle,
        small="python",
    ),
    Feature(
        "sweep-plan",
        f"sweep quickstart {SWEEP} --plan --train {{pairs}} {SPLITS}",
        f"lrmt.plan_sweep('quickstart', {SWEEP.split()}, train='{{pairs}}', {DATA_ARGUMENTS})",
        small="python",
    ),
    Feature(
        "sweep",
        f"sweep quickstart {SWEEP} --train {{pairs}} {SPLITS}",
        f"lrmt.run_sweep('quickstart', {SWEEP.split()}, train='{{pairs}}', {SPLIT_ARGUMENTS})",
        "scaling_sweep.py",
        small="job",
    ),
    Feature("report", "report {sweep}", "lrmt.report_run('{sweep}')"),
    Feature(
        "tone-sweep",
        f"sweep tone {TONE} --train {{pool}} --test {{comments}} {PAIR} --out {{out}}",
        f"lrmt.run_sweep('tone', {TONE.split()}, '{{out}}', train='{{pool}}', test='{{comments}}', "
        "source='ind', target='jav')",
        "tone_sweep.py",
        job_skips=2,
        small="job",
        large="python",
    ),
    _training("bilingual", STEPS, small="job"),
    _training("nllb", f"model={{nllb}} {STEPS}", small="job", large="python"),
    Feature(
        "auto",
        f"auto {{pairs}} methods=phrase,ibm1,mbr --minutes 1.5 {SPLITS}",
        f"lrmt.run_auto('{{pairs}}', ['methods=phrase,ibm1,mbr'], minutes=1.5, {SPLIT_ARGUMENTS})",
        "auto.py",
        small="job",
    ),
]
