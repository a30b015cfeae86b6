import subprocess
import textwrap

import pytest

from bindprobe import CannotCheck
from bindprobe.environments import jdk
from support import DATA, missing, need, write

FAULTS = """
public class Faults {
    static { System.load("%s"); }
    public static native int peek(long address);
    public static native void copy(int size);
    public static native long make();
    public static native void discard(long address);
    public static native void raise();
    public static native int length(String text);
    public static native void giveUp();
    public static native void block();
    public static native void inThread();
}
"""


def need_jdk(version=None):
    try:
        return jdk.find(version)
    except CannotCheck as error:
        missing(str(error))


@pytest.fixture(params=["8", None], ids=["jdk8", "default"])
def each_jdk(request):
    need_jdk(request.param)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def home():
    return need_jdk()


@pytest.fixture(scope="session")
def jni(tmp_path_factory, home):
    library = tmp_path_factory.mktemp("jni") / "libfaultsjni.so"
    headers = [f"-I{home}/include", f"-I{home}/include/linux"]
    subprocess.run(
        [need("g++"), "-g", "-shared", "-fPIC", "-pthread", *headers, DATA / "jni.cpp", "-o", library], check=True
    )
    return library


@pytest.fixture
def java(tmp_path, jni):
    """Writes a case whose `main` starts on line 2, with the class Faults beside it."""
    write(tmp_path / "Faults.java", FAULTS % jni)
    start = "public class Case { public static void main(String[] args) throws Exception {\n"
    return lambda body, name="Case.java": write(tmp_path / name, f"{start}{textwrap.dedent(body).strip()}\n}}}}\n")
