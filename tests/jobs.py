"""A small, real job for each command, for tests that put every command through the same hardship."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import nbformat

import native_project
from support import BINDPROBE, CRASH, need, reproducer, variables_for_pytest, wheel, write

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
_PADDED_CRASH = f"import json\nsizes = [1, 2, 3]\ntext = json.dumps(sizes)\n{CRASH}"
_BUGGY = "import ctypes\ndef fine(n): return n\ndef take(n: int): n == -1 and ctypes.string_at(8)"
_JAVA = """
    public class Case {
        public static void main(String[] arguments) throws Exception {
            int unused = 3;
            java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((sun.misc.Unsafe) field.get(null)).putLong(8, 1);
        }
    }
"""


def _scripts(project):
    write(project / "case.py", _PADDED_CRASH)
    write(project / "fine.py", "import ctypes\nprint(len(ctypes.create_string_buffer(5000)))\ndef step(): pass\n")
    write(project / "test_it.py", f"def test_fine(): pass\ndef test_dies(): exec({CRASH!r})\ndef test_last(): pass\n")
    cells = [nbformat.v4.new_code_cell(line) for line in _PADDED_CRASH.splitlines()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), project / "case.ipynb")
    reproducer(project / "bugs/dies", '[[expect]]\nverdict = "crash"\n' * 3, f"import os\nos.fork()\n{CRASH}")


def _java(project):
    need("javac")
    write(project / "Case.java", _JAVA)


def _project_with_data(project):
    """Its script writes to the project, which no experiment may do to the real one."""
    (project / "table.pkl").write_bytes(bytes(range(256)) * 1024)
    write(project / "notes.txt", "mine")
    code = "import ctypes\ndef take(data): len(data) > 200_000 and ctypes.string_at(8)\ndef other(): pass\n"
    write(project / "helper.py", code)
    write(
        project / "case.py",
        "import helper\nopen('notes.txt', 'w').write('mine')\nhelper.take(open('table.pkl', 'rb').read())\n",
    )


def _releases(project):
    for version, code in {"1.0": "", "1.1": "", "1.2": CRASH, "1.3": CRASH}.items():
        wheel(project / "index/widget", "widget", version, code)
    links = (f'<a href="{path.name}">{path.name}</a>' for path in (project / "index/widget").glob("*.whl"))
    write(project / "index/widget/index.html", "\n".join(links))
    write(project / "case.py", "import widget\n")


def _commits(project):
    need("gcc")
    checkout = native_project.Project(project)
    write(project / "case.py", native_project.SCRIPT)
    for body in (native_project.WORKS, native_project.WORKS, native_project.CRASHES):
        checkout.commit(body)


def _extension(project):
    source = "void *malloc(unsigned long); void free(void *); void work(void) { char *p = malloc(9); *p = 1; free(p); }"
    write(project / "work.c", source)
    subprocess.run([need("gcc"), "-g", "-shared", "-fPIC", "work.c", "-o", "libwork.so"], cwd=project, check=True)
    write(project / "case.py", "import ctypes, os\nctypes.CDLL(os.path.abspath('libwork.so')).work()\n")
    write(project / "test_work.py", "import ctypes\nlib = ctypes.CDLL('./libwork.so')\ndef test_it(): lib.work()\n")


def _module(project):
    wheel(project, "buggy", code=_BUGGY)


@dataclass(frozen=True)
class Job:
    line: str
    furnish: Callable
    status: int
    """The exit code when all goes well."""
    more: tuple = ()

    @property
    def command(self):
        program, *words = self.line.split()
        return [*(PYTEST if program == "pytest" else [*BINDPROBE, program]), *words, *self.more]


_SEARCH = "--seed 1 --time inf -j 1 --corpus out"
_FAULT = "BINDPROBE_REFERENCE_FAULTS=optimizer-state-freed"
JOBS = {
    "run": Job("run case.py --report out", _scripts, 1),
    "replay": Job("replay bugs -j 2 --report out", _scripts, 0),
    "notebook": Job("run case.ipynb", _scripts, 1),
    "test": Job("run test_it.py::test_dies", _scripts, 1),
    "command": Job("run --", _scripts, 1, ("sh", "-c", "sleep 600 & python case.py")),
    "core": Job("run case.py --core out/core", _scripts, 1),
    "java": Job("run Case.java", _java, 1),
    "uninit": Job("run fine.py --uninit", _scripts, 0),
    "guard-all": Job("run fine.py --guard-all", _scripts, 0),
    "diagnose": Job("diagnose case.py -j 1 -o out", _scripts, 1),
    "reduce": Job("reduce case.py -j 1 -o out/short.py", _scripts, 0),
    "reduce-project": Job("reduce case.py -j 1 -o out", _project_with_data, 0),
    "reduce-java": Job("reduce Case.java -j 1 -o out/Case.java", _java, 0),
    "bisect-package": Job("bisect case.py --package widget", _releases, 0),
    "bisect-repo": Job("bisect case.py --repo . --from HEAD~2 --build", _commits, 0, (native_project.BUILD,)),
    "leaks": Job("leaks fine.py", _scripts, 0),
    "oom": Job("oom case.py", _extension, 1),
    "fuzz": Job(f"fuzz buggy --with ./buggy-1.0-py3-none-any.whl --programs 1000 {_SEARCH}", _module, 1),
    "fuzz-suite": Job(
        f"fuzz --suite scopes --env {_FAULT} --programs 30 {_SEARCH}",
        _scripts,
        1,
    ),
    "pytest": Job("pytest --bindprobe test_it.py", _scripts, 1),
    "pytest-guard": Job("pytest --bindprobe-guard test_it.py", _scripts, 1),
    "pytest-leaks": Job("pytest --bindprobe-leaks test_it.py -k fine", _scripts, 0),
    "pytest-oom": Job("pytest --bindprobe-oom test_work.py", _extension, 1),
}


def prepare(job, home):
    """Makes `project`, `tmp` and `cache` in `home`. Returns the variables under which the job uses no other folder."""
    for name in ("project", "tmp", "cache"):
        (home / name).mkdir()
    job.furnish(home / "project")
    variables = {"TMPDIR": home / "tmp", "BINDPROBE_CACHE": home / "cache", "UV_CACHE_DIR": home / "cache/uv"}
    variables["UV_DEFAULT_INDEX"] = (home / "project/index").as_uri()
    return variables_for_pytest() | {name: os.fspath(value) for name, value in variables.items()}
