"""The promises and the commands again, on simulations of the systems that people have. The product is not told."""

import ctypes
import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import py_landlock
import pyseccomp
import pytest
from py_landlock import AccessFs, PathBeneathAttr, RulesetAttr
from py_landlock.prctl import set_no_new_privs

from bindprobe.running.linux.sandbox import referee
from bindprobe.running.linux.sandbox.calls import number_of
from support import CRASH, DATA, cli, need, write

HERE = Path(__file__).parent
PR_SET_SECCOMP, PR_CAPBSET_DROP, CAP_SYS_ADMIN = 22, 24, 21

# What the bare Landlock lets through, and whether a user namespace is of use. This shows that a simulation works.
SURVEY = """
import ctypes, os, sys
from py_landlock import Landlock, RulesetError
from py_landlock.abi import get_supported_fs
def works(attempt):
    try: attempt()
    except OSError: return False
    return True
if not os.fork():
    if not ctypes.CDLL(None).unshare(0x10000000) and not works(lambda: open("/proc/self/setgroups", "w")):
        print("stranded", flush=True)
    os._exit(0)
os.wait()
os.makedirs("own/in"); open("own/file", "w"); open("other", "w")
def restrict(rules): rules.add_path_rule("own", access=get_supported_fs(rules.abi_version)).apply()
try: restrict(Landlock())
except RulesetError: print("refused"); restrict(Landlock().allow_all_scope())
if not works(lambda: os.rename("own/file", "own/in/file")): print("no-moves")
if works(lambda: os.truncate("other", 0)): print("truncates")
if works(lambda: os.kill(os.getppid(), 0)): print("signals")
"""


def deny_writes_to_maps():
    """As AppArmor on Ubuntu 24.04 does for a user who is not root: a new user namespace, and no way to set it up."""
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, ctypes.c_ulong(CAP_SYS_ADMIN), 0, 0, 0)
    access = AccessFs.WRITE_FILE | AccessFs.REFER
    ruleset = py_landlock.create_ruleset(RulesetAttr(access, 0, 0))
    for folder in Path("/").iterdir():
        if folder.is_dir() and folder.name != "proc":
            py_landlock.add_rule(ruleset, PathBeneathAttr(access, os.open(folder, os.O_PATH)))
    set_no_new_privs()
    py_landlock.restrict_self(ruleset, None)


def refusing(call, error):
    def install():
        calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        calls.add_rule(pyseccomp.ERRNO(error), call)
        if call == "seccomp":  # libseccomp would turn to the older way of asking
            calls.add_rule(pyseccomp.ERRNO(error), "prctl", pyseccomp.Arg(0, pyseccomp.EQ, PR_SET_SECCOMP))
        calls.load()

    return install


SYSTEMS = {
    "Linux 5.13, old libseccomp": ("-DABI=1 -DOLD_LIBSECCOMP", None, "no-moves truncates signals"),
    "Linux 5.13, no ptrace": ("-DABI=1", refusing("ptrace", errno.EPERM), "no-moves truncates signals"),
    "Linux 5.19": ("-DABI=2", None, "truncates signals"),
    "Linux 6.2, no namespaces": ("-DABI=3", refusing("unshare", errno.EPERM), "signals"),
    "Linux 6.7, maps denied": ("-DABI=4", deny_writes_to_maps, "signals"),
    "Linux 6.10": ("-DABI=5", None, "signals"),
    "RHEL 9": ("-DABI=6 -DREFUSES_SIGNAL_SCOPE", None, "refused signals"),
}


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_containment_holds(system, tmp_path):
    definitions, prepare, traits = SYSTEMS[system]
    if py_landlock.get_abi_version() < 6:
        pytest.skip("simulating older kernels takes Linux 6.12; the other tests here have run on this real one")
    library = tmp_path / "older_system.so"
    build = [need("gcc"), "-shared", "-fPIC", *definitions.split(), DATA / "older_system.c", "-o", library]
    subprocess.run(build, check=True)

    def python(*arguments):
        variables = os.environ | {"LD_AUDIT": str(library), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        variables["GLIBC_TUNABLES"] = "glibc.rtld.optional_static_tls=65536"  # or LD_AUDIT leaves none for the guard
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, preexec_fn=prepare, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    seen = python("-c", SURVEY).split()
    assert [trait for trait in seen if trait != "stranded"] == traits.split()
    if prepare is deny_writes_to_maps and "stranded" not in seen:
        pytest.skip("this machine allows no user namespace at all")
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    options += ["-k", "not with_ptrace"] if "no ptrace" in system else []
    assert "skipped" not in python("-m", "pytest", *options, HERE / "test_promises.py", HERE / "test_commands.py")


@pytest.mark.wide(but=[0, 3])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        ("landlock_create_ruleset", errno.ENOSYS, "Landlock"),
        ("landlock_create_ruleset", errno.EOPNOTSUPP, "Landlock"),
        ("landlock_restrict_self", errno.EPERM, "Landlock"),
        ("seccomp", errno.EPERM, "seccomp"),
    ],
)
def test_without_a_mechanism_it_refuses_unless_told(tmp_path, call, error, named):
    arguments = "reduce", write(tmp_path / "case.py", CRASH), "-o", tmp_path / "short.py"
    refused = cli(*arguments, preexec_fn=refusing(call, error))
    assert refused.returncode == 3 and not (tmp_path / "short.py").exists()
    assert named in refused.stderr.partition("It needs")[0] and "--uncontained" in refused.stderr
    assert cli(*arguments, "--uncontained", preexec_fn=refusing(call, error)).returncode == 0


def test_a_landlock_that_enforces_nothing_is_noticed(tmp_path):
    victim = write(tmp_path / "file", "precious")
    script = write(tmp_path / "case.py", f"open({str(victim)!r}, 'w')\n{CRASH}")
    done = cli("reduce", script, "-o", tmp_path / "short.py", preexec_fn=refusing("landlock_restrict_self", 0))
    assert done.returncode and "does not enforce" in done.stderr and victim.read_text() == "precious"


@pytest.mark.parametrize("everyone", [2**32 - 1, 2**64 - 1])
def test_a_signal_to_every_process_is_refused(monkeypatch, everyone):
    """The one call that is never really made, because its targets would not be the test's."""
    answers = []
    call = SimpleNamespace(number=number_of("kill"), arguments=[everyone, 15, 0, 0, 0, 0], answer=answers.append)
    monkeypatch.setattr(referee, "StoppedCall", lambda tid: call)
    referee.Referee([])(0)
    assert answers == [-errno.EPERM]
