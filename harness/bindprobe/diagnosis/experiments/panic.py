"""A Rust panic says where it is. Run it again with Rust's backtrace on, to confirm the place and name the function."""

from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.symbols import from_crate
from bindprobe.logs.panics import panicking_function
from bindprobe.model.outcome import Explanation, Outcome, RunCount
from bindprobe.running.runner import Runner, runs_to_rule_out
from bindprobe.shortening import start_of


class LocatePanic(Experiment):
    name = "panic"
    explains = "panic"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        return None if _place(diagnosis.outcome) else "No Rust code panicked."

    def run(self, diagnosis: Diagnosis) -> str:
        place, own = _place(diagnosis.outcome), diagnosis.count()
        case = diagnosis.case.with_variables({"RUST_BACKTRACE": "1"})
        runs = hits = 0
        function = None
        for outcome in Runner(case, diagnosis.check).repeat(
            runs_to_rule_out(own.failures, own.runs), diagnosis.seconds_left / 4
        ):
            runs += bool(outcome.runs)
            if _place(outcome) == place:
                hits, function = 1, panicking_function(outcome.stderr or "")
                break
        if not hits and own.failures < 2:
            return f"it did not panic at {place} again"
        where = f"{place}, in `{function}`" if function else place
        words = _words(diagnosis.outcome)
        text = f"A Rust panic at {where}: {words}. It fails {own.failures} of {own.runs} runs, and panics at that line"
        text += f" in {hits} of {runs} with Rust's backtrace on."
        diagnosis.explain(Explanation("panic", text, (own, RunCount("with Rust's backtrace on", runs, hits))))
        return f"at {where}"


def _place(outcome: Outcome) -> str | None:
    """Such as `tokenizers/src/encoding.rs:319`."""
    culprit = outcome.culprit
    if not (outcome.cause == "panic" and culprit and culprit.file and culprit.file.endswith(".rs")):
        return None
    return f"{from_crate(culprit.file)}:{culprit.line}"


def _words(outcome: Outcome) -> str:
    first_line = (outcome.message or "no message").partition("\n")[0]
    if outcome.culprit and first_line.startswith(f"{outcome.culprit.file}:"):
        first_line = first_line.partition(": ")[2]
    return f'"{start_of(first_line, 160)}"'
