"""Real shared libraries, in real jars, wheels and processes."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

import bindprobe
from bindprobe.report.wording import provider_role
from support import DATA, MXNET, cli, cli_json, need, need_mxnet, write

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
MODULE = "int mesh_load(void); int PyInit__mesh(void) { return mesh_load(); }"


def library(path, code="int mesh_load(void) { return 1; }", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need("gcc"), "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", path, f"-Wl,-soname,{path.name}", *flags]
    subprocess.run(command, input=code, text=True, check=True)
    return path


@pytest.fixture
def builds(tmp_path):
    """Two builds of libmesh.so, of which only the new one has mesh_save."""
    new = "int mesh_load(void) { return 2; } int mesh_save(void) { return 2; }"
    return library(tmp_path / "old/libmesh.so"), library(tmp_path / "new/libmesh.so", new)


def jar(path, files):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else content.read_bytes())
    return path


def on_classpath(*entries):
    return bindprobe.doctor(classpath=os.pathsep.join(map(str, entries)))


@pytest.fixture
def site(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return next(tmp_path.glob("venv/lib/*/site-packages"))


def install(site, name, files):
    rows = []
    for target, source in files.items():
        (site / target).parent.mkdir(exist_ok=True)
        data = source.encode() if isinstance(source, str) else source.read_bytes()
        (site / target).write_bytes(data)
        rows.append(
            f"{target},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        )
    write(site / f"{name}-1.0.dist-info/RECORD", "\n".join(rows))
    write(site / f"{name}-1.0.dist-info/INSTALLER", "pip")


def causes(site, *script, **options):
    return [outcome.cause for outcome in bindprobe.doctor(*script, python=site.parents[2], **options)]


def test_the_first_jar_wins(builds, tmp_path):
    old, new = (
        jar(tmp_path / f"lib/mesh-{version}.jar", {"linux/libmesh.so": build, "mac/libmesh.dylib": version})
        for version, build in zip(("0.9.1", "0.10.0"), builds, strict=True)
    )
    for first, second in ((old, new), (new, old)):
        code, document = cli_json("doctor", "--classpath", f"{first}:{second}")
        (outcome,) = document["outcomes"]
        assert (code, outcome["verdict"], outcome["cause"]) == (1, "conflict", "duplicate-library")
        assert [(each["owner"], each["wins"]) for each in outcome["providers"]] == [
            (str(first), True),
            (str(second), False),
        ] * 2
        assert f"probably {old}" in outcome["hints"][0]["text"]
    launcher = jar(
        tmp_path / "app.jar", {"META-INF/MANIFEST.MF": "Class-Path: lib/mesh-0.9.1.jar lib/mesh-0.\r\n 10.0.jar\r\n"}
    )
    assert len(on_classpath(tmp_path / "lib/*")) == len(on_classpath(launcher)) == 1
    assert "wins over" in cli("doctor", "--classpath", launcher).stdout


def test_copies_and_other_platforms_are_no_conflict(builds, tmp_path):
    old, new = builds
    entries = [
        jar(tmp_path / f"{number}.jar", files)
        for number, files in enumerate([{"libmesh.so": old}, {"libmesh.so": old}, {"musl/libmesh.so": new}])
    ]
    assert on_classpath(*entries, old.parent, tmp_path / "absent.jar") == []
    assert [each.providers[0].owner for each in on_classpath(new.parent, *entries)] == [str(new.parent)]


@pytest.mark.parametrize(
    ("core", "build", "words"),
    [("mesh-1.0", 1, "releases 2.0 and 1.0"), ("core", 0, "lacks mesh_save"), ("mesh-2.0", 1, None)],
)
def test_a_shim_beside_the_wrong_core(builds, tmp_path, core, build, words):
    shim = library(tmp_path / "libglue.so", "int mesh_save(void); int glue(void) { return mesh_save(); }", builds[1])
    found = on_classpath(
        jar(tmp_path / "mesh-jni_2.11-2.0.jar", {"native/libglue.so": shim}),
        jar(tmp_path / f"{core}.jar", {"libmesh.so": builds[build]}),
    )
    assert [(outcome.cause, words in outcome.message) for outcome in found] == [("mismatched-library", True)] * bool(
        words
    )


def test_what_cannot_be_read_does_not_pass(tmp_path):
    assert cli("doctor", "--classpath", write(tmp_path / "cut.jar", "PK")).returncode == 3
    assert cli("doctor", "--classpath", tmp_path / "absent.jar").returncode == 2
    assert cli("doctor", DATA / "logs/labelled/a07.log").returncode == 3
    assert cli("doctor", write(tmp_path / "early.py", "import absent")).returncode == 3
    assert cli("doctor", tmp_path / "absent.py").returncode == 2


def test_two_distributions_own_one_file(site, builds):
    install(site, "mesh", {"mesh/libmesh.so": builds[0]})
    install(site, "mesh_copy", {"mesh/libmesh.so": builds[0]})
    assert causes(site) == []
    install(site, "mesh_gpu", {"mesh/libmesh.so": builds[1]})
    (outcome,) = bindprobe.doctor(python=site.parents[2])
    assert (outcome.cause, [each.owner for each in outcome.providers if each.wins]) == ("shared-file", ["mesh-gpu 1.0"])


def test_extensions_that_import_would_not_find(site, tmp_path):
    first, second = (
        library(tmp_path / f"{number}.so", f"int PyInit__mesh(void) {{ return {number}; }}") for number in (1, 2)
    )
    install(site, "mesh", {f"_mesh{SUFFIX}": first})
    shutil.copy(second, write(tmp_path / "work/main.py", "").with_name(f"_mesh{SUFFIX}"))
    assert causes(site) == []
    assert (
        causes(site, tmp_path / "work/main.py")
        == causes(site, env={"PYTHONPATH": str(tmp_path / "work")})
        == ["shadowed-extension"]
    )
    shutil.copy(second, site / f"_mesh{SUFFIX}")
    assert causes(site) == ["replaced-file"]
    (site / f"_mesh{SUFFIX}").rename(site / "_mesh.cpython-36m-x86_64-linux-gnu.so")
    assert causes(site) == ["missing-file", "stale-extension"]


def test_dependencies_symbols_and_versions(site, tmp_path):
    def versioned(folder, version, function="mesh_load"):
        versions = write(tmp_path / folder / "map", f"{version} {{ global: *; }};")
        return library(
            tmp_path / folder / "libmesh.so",
            f"int {function}(void) {{ return 1; }}",
            f"-Wl,--version-script={versions}",
        )

    install(site, "mesh", {f"_mesh{SUFFIX}": library(tmp_path / "module.so", MODULE, versioned("right", "MESH_2"))})
    versioned("older", "MESH_1"), versioned("other", "MESH_2", "mesh_open")
    found = {
        folder: causes(site, env={"LD_LIBRARY_PATH": str(tmp_path / folder)})
        for folder in ("right", "none", "older", "other")
    }
    assert found == {
        "right": [],
        "none": ["missing-library"],
        "older": ["missing-version"],
        "other": ["missing-symbol"],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/libgomp.so.1", "b/libiomp5.so"], ["duplicate-runtime"]),
        (["a/libmesh.so", "b/libmesh.so"], ["duplicate-library"]),
        (["a/libmesh-1a2b3c4d.so.1", "b/libmesh-5e6f7a8b.so.1"], []),
        (["a/libgomp-1a2b3c4d.so.1", "b/libgomp.so.1"], []),
    ],
)
def test_what_a_script_loads_before_it_crashes(site, tmp_path, names, expected):
    paths = [
        str(library(tmp_path / name, f"int mesh_load(void) {{ return {number}; }}"))
        for number, name in enumerate(names)
    ]
    script = write(tmp_path / "case.py", f"import ctypes\nlist(map(ctypes.CDLL, {paths}))\nctypes.string_at(8)")
    assert causes(site, script) == expected
    shutil.copy(*paths)
    assert causes(site, script) == []


def test_a_library_that_is_given_another_packages_build(site, builds, tmp_path):
    users = [
        str(
            library(
                build.with_name(f"libuser{number}.so"),
                f"int mesh_{call}(void); int use(void) {{ return mesh_{call}(); }}",
                build,
                "-Wl,-rpath,$ORIGIN",
                "-Wl,-z,lazy",
            )
        )
        for number, (build, call) in enumerate(zip(builds, ("load", "save"), strict=True))
    ]
    script = write(
        tmp_path / "case.py",
        f"import _ctypes, ctypes, os\nfor path in {users}: ctypes.CDLL(None).dlopen(path.encode(), os.RTLD_LAZY)",
    )
    (outcome,) = bindprobe.doctor(script, python=site.parents[2])
    assert "mesh_save" in outcome.message and [each.wins for each in outcome.providers] == [True, False]


def test_an_hs_err_files_libraries(tmp_path):
    healthy = DATA / "logs/labelled/a01.log"
    assert bindprobe.doctor(healthy) == []
    row = "7f0000000000-7f0000001000 r-xp 00001000 fe:00 1    /tmp/jni8/libpixkit4560549102675.so"
    text = healthy.read_text().replace("Dynamic libraries:", f"Dynamic libraries:\n{row}")
    (tmp_path / "hs_err_pid1.log").write_text(text, "utf-16", newline="\r\n")
    (outcome,) = bindprobe.doctor(tmp_path / "hs_err_pid1.log")
    assert outcome.cause == "duplicate-library" and len(outcome.providers) == 2


@pytest.mark.downloads
def test_healthy_real_environments(tmp_path):
    need_mxnet()
    assert bindprobe.doctor() == []
    assert (
        bindprobe.doctor(write(tmp_path / "case.py", "import mxnet"), requirements=MXNET.requirements, python="3.11")
        == []
    )


def test_a_build_number_in_a_librarys_name_hides_no_copy(builds, tmp_path):
    entries = [
        jar(
            tmp_path / f"mesh-1.5.7-{n}.jar", {f"{each}/libmesh-1.5.7-{n}.so": build for each in ("aix/ppc64", "linux")}
        )
        for n, build in zip((2, 3), builds, strict=True)
    ]
    (found,) = on_classpath(*entries)
    assert (found.cause, found.message.split()[0]) == ("duplicate-library", "linux/libmesh-1.5.7-2.so")
    assert list(map(provider_role, found.providers)) == ["comes first", "passed over"] * 2
    assert "probably " + str(entries[0]) in found.hints[0].text


@pytest.mark.parametrize(("folder", "conflicts"), [("linux", 1), ("aix/ppc64", 0), ("freebsd/amd64", 0)])
def test_only_this_platforms_libraries_are_loaded_together(builds, tmp_path, folder, conflicts):
    shim = jar(tmp_path / "mesh-jni-1.0.jar", {f"{folder}/libmesh_jni.so": builds[0]})
    assert len(on_classpath(shim, jar(tmp_path / "mesh-2.0.jar", {f"{folder}/libmesh.so": builds[1]}))) == conflicts


@pytest.mark.parametrize(("name", "folder"), [("app.jar", "BOOT-INF"), ("app.war", "WEB-INF")])
def test_jars_inside_a_jar(builds, tmp_path, name, folder):
    inner = {
        f"{folder}/lib/mesh-{number}.0.jar": jar(tmp_path / f"{number}.jar", {"linux/libmesh.so": build})
        for number, build in enumerate(builds, 1)
    }
    index = {f"{folder}/classpath.idx": "".join(f'- "{each}"\n' for each in reversed(inner))}
    outer = jar(tmp_path / name, inner | index)
    (found,) = bindprobe.doctor(outer)
    assert [each.owner for each in found.providers if each.wins] == [f"{outer}!/{folder}/lib/mesh-2.0.jar"]

    done = cli("doctor", "--classpath", jar(outer, {f"{folder}/lib/cut.jar": "PK"}))
    assert (done.returncode, "No conflict" in done.stdout, "cut.jar" in done.stdout) == (3, False, True)


@pytest.mark.parametrize(("folder", "is_foreign"), [("linux", False), ("FreeBSD/x86_64", True)])
def test_copies_that_differ_only_for_another_platform(builds, tmp_path, folder, is_foreign):
    entries = [jar(tmp_path / f"mesh-{n}.0.jar", {f"{folder}/libmesh.so": build}) for n, build in enumerate(builds)]
    (found,) = on_classpath(*entries)
    assert ("other platforms" in found.message) == is_foreign


def test_a_build_file_is_not_run_as_python(tmp_path):
    with pytest.raises(bindprobe.UsageError, match="--classpath"):
        bindprobe.doctor(write(tmp_path / "pom.xml", "<project/>"))
