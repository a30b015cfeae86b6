"""Which native frames belong to a language runtime, the operating system or a checking tool, and so are not to blame.

A name settles it only if nobody else uses that name, as with `libstdc++` or `std::`. But anyone may call a library
`libnet.so`, as the JDK does, or a C++ namespace `core`, as Rust calls a crate. Then the library's folder, the source
file or the form of the symbol decides.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache

from bindprobe.identity.symbols import base_name, function_name, library_stem
from bindprobe.model.outcome import Frame

SIGNAL_TRAMPOLINE = "<signal handler called>"
TRAMPOLINES = frozenset({SIGNAL_TRAMPOLINE, "__restore_rt", "_sigtramp", "__kernel_rt_sigreturn"})

# Matched against `library_stem`, so without `lib`, version or suffix.
_LIBRARY = re.compile(
    r"""c|pthread|c\.musl.*|ld|ld64|ld-(?:linux|musl).*|linux-(?:vdso|gate).*|\[.*\]
      | gcc(?:_s.*)?|stdc\+\+(?:-6)?|c\+\+(?:abi|_shared)?(?:\.\d+)?|winpthread-1
      | ffi(?:[-.]\d+)?|_cffi_backend|jnidispatch|jna|jffi
      | (?:a|hwa|l|m|t|ub)san|clang_rt\..*|vgpreload_.*|bindprobe_(?:blocks|guard|meter|oom|tracing)
      | jemalloc|tcmalloc(?:_minimal)?
      | (?:org\.python\.|com\.apple\.)?python[\d.]*[dmtw]*(?:_d|-dbg)?|pypy[\d.]*(?:-c)?
      | j9[a-z]+\d\d|jclse\w*\d\d|omrsig
      | jvm|jli|jsig|jimage|dyld|objc(?:\.a)?|corefoundation|com\.apple\.(?:core)?foundation
      | ntdll|kernel32|kernelbase|ucrtbased?|msvcrt|msvc[pr]\d+d?|vcruntime\d+(?:_1)?d?""",
    re.VERBOSE,
)
# Names that the JDK, the system and CPython give to libraries, and that other projects do too.
JDK_LIBRARY = re.compile(r"javaw?|net|nio|verify")
SYSTEM_LIBRARY = re.compile(r"m|dl|rt|util|resolv|mvec|atomic|unwind|segfault|dispatch|foundation|system(?:_\w+|\.b)?")
STANDARD_MODULE = re.compile(
    r"""(?:_ctypes|_asyncio|_bisect|_bz2|_contextvars|_datetime|_decimal|_elementtree|_heapq|_lsprof|_lzma
      |_multiprocessing|_pickle|_posixsubprocess|_queue|_socket|_sqlite3|_ssl|_struct|_testcapi|_zoneinfo|array|binascii
      |cmath|fcntl|math|mmap|pyexpat|readline|resource|select|termios|unicodedata|zlib)\.(?:cpython|cp\d|pyd|so$)""",
    re.VERBOSE,
)
_JDK_FOLDER = re.compile(r"(?i)(?:jdk|jre|jbr|/jvm/|/java/\d)[^/]*/(?:[^/]+/)?(?:Home/)?(?:lib|bin)(?:/\w+)?$")
_JDK_FUNCTION = re.compile(r"Java_(?:java|jdk|sun)_|JNU_")
_SYSTEM_FOLDER = re.compile(r"(?:^|^/usr|^/system|/sysroot|glibc[^/]*)/lib(?:32|64|/system)?$|-linux-gnu\w*$|^/apex/")
# The system's files by their whole names. A wheel may bring a copy, with a hash in its name.
_WHOLE_NAME = re.compile(
    r"""lib(?:m|dl|rt|resolv|mvec|atomic|unwind)(?:-[\da-f.]+\.so|\.so\.\d).* | libSegFault\.so | Foundation
      | lib(?:system_\w+|System(?:\.B)?|dispatch|unwind)\.dylib | javaw?(?:\.exe)?""",
    re.VERBOSE,
)
_RUST_FUNCTION = re.compile(
    r"[<&]*(?:mut |dyn )?(?:core|alloc|std|backtrace|panic_unwind|panic_abort|hashbrown)::[a-z_0-9]+(?:::|<)"
)
_RUST_HASH = re.compile(r"(?:17|::)h[0-9a-f]{16}")
# Mangled, or with a list of arguments, which a Rust symbol never has.
_CPP_SYMBOL = re.compile(r"^_?_Z|^\?|\)(?: const| &+| \[clone [^\]]{0,80}\])*$")
# Code that is compiled or linked into the library that uses it.
_EMBEDDED_FUNCTION = re.compile(
    r"""(?:std|__gnu_cxx|__gnu_debug|__cxxabiv1|__rustc|__(?:a|hwa|l|m|t|ub)san|__sanitizer|__interception)::
      | <[&*]?(?:mut\ |const\ )?(?:[A-Z]\w?|[iuf](?:\d+|size)|str|bool|char|[\[(].*?[\])]|fn\(.*?)
        \ as\ (?:core|alloc|std)::
      | _+rust_(?:begin_unwind|panic|start_panic|try|oom|alloc|dealloc|realloc|end_short|begin_short|foreign)
      | rust_(?:begin_unwind|panic|panic_with_hook|oom)$ | uw_(?:(?:init|update|install)_context|frame_state_for)
      | __r(?:dl|g)_ | _?__cxa_ | _Unwind_ | __gxx_personality | __gcc_personality | __clang_call_terminate
      | operator\ (?:new|delete) | __dynamic_cast$ | _CxxThrowException | __chkstk | __stack_chk_fail
      | _+interceptor_ | __(?:a|hwa|l|m|t|ub)san_ | __sanitizer_ | ffi_(?:call|closure)(?:_|$)
      | _?Py_(?:X?(?:INC|DEC)REF|X?NewRef|(?:SET_|IS_)?(?:TYPE|SIZE|REFCNT)|IsImmortal|Dealloc)$
      | _?Py(?:Tuple|List|Bytes|ByteArray|Unicode|Float|Cell|Weakref)_(?:GET|SET|AS|IS|READ|DATA|KIND)(?:_[A-Z_]+)?$
      | _?Py(?:Type_HasFeature|Object_TypeCheck)$
      | _*mem(?:cpy|move|set|cmp)(?:_chk)?$ | _mm\d*_
      | dmlc::(?:LogMessageFatal|StackTrace) | google::(?:LogMessage|logging_fail|DumpStackTrace)
      | absl::\w*(?:::)?log_internal:: | JNIEnv_:: | StubRoutines:: | BufferBlob:: | RuntimeStub::
      | (?:[\w:]|\(anonymous\ namespace\))*(?:Failure|Fatal|Crash)SignalHandler$""",
    re.VERBOSE,
)
_EMBEDDED_FILE = re.compile(
    r"""/rustc/\w+/ | (?:^|/)library/(?:core|std|alloc)/src/ | /include/(?:[\w-]+/)?(?:c\+\+|bits)/ | /lib/gcc/
      | /include/python\d | libstdc\+\+-v3/ | /libgcc/ | libsanitizer/ | compiler-rt/ | /libcxx(?:abi)?/""",
    re.VERBOSE,
)
# With debug information, most tools print a frame's source file in place of its library.
_RUNTIME_FILE = re.compile(
    r"""(?:^|/)(?:sysdeps|nptl|csu|glibc[-\d.]*|libffi[-\d.]*|hotspot|java\.base)/
      | ^(?:\.\.?/)+(?:malloc|stdlib|assert|elf|libio|debug|string|stdio-common|signal|misc|posix|dlfcn)/[\w.-]+$
      | (?:^(?:\.\.?/)*|(?i:python)[^/]{0,40}/(?:\./|work/)?)(?:Objects|Python|Modules|Include|Parser|Programs)/
      | ^(?:vg_replace_\w+|malloc|abort|raise|assert|pthread_\w+|libc[-_]\w+|dl-\w+|fortify_fail|ceval|callproc|_ctypes
        |cfield|pythonrun|pylifecycle|pystate|obmalloc|gcmodule|bltinmodule|pycore_\w+|generated_cases\.c
        |(?:type|dict|list|tuple|method|descr|class|func|frame|gen|unicode|bytes|long|float|set|module)object)\.[ch]$
      | ^(?:mem|str)[\w-]+\.S$""",
    re.VERBOSE,
)
_RUNTIME_FUNCTION = re.compile(
    r"""_Py(?!Array) | pymain_ | pyrun_ | faulthandler_ | _ctypes_ | __libc_ | __pthread_
      | _int_(?:malloc|realloc|memalign|p?valloc|new_arena
        |free(?:_check|_(?:merge_|create_)?chunk|_maybe_(?:consolidate|trim))?)\b
      | Py(?:Arg|Buffer|Bytes|ByteArray|Capsule|CFuncPtr|CFunction|Dict|Err|Eval|Float|Frame|Function|GC|GILState|Gen
        |Import|Iter|List|Long|Mapping|Mem|Method|Module|Number|Object|Run|Sequence|Set|Thread|ThreadState|Tuple|Type
        |Unicode|Vectorcall)_
      | (?:cfunction|method)_(?:vector)?call | slot_(?:tp|nb|sq|mp)_ | _platform_ | jni_[A-Z] | JVM_ | JavaCalls::
      | __(?:mem|str|wcs|wmem)[a-z]+_(?:avx|sse|ssse|evex|erms|generic|a64fx|simd|sve)
      | (?:_start|start_thread|_*clone3?|_*raise|gsignal|abort|pthread_kill|killpg|__kernel_vsyscall|_*assert_fail\w*
        |malloc|calloc|realloc|c?free|malloc_printerr|malloc_consolidate|munmap_chunk|__fortify_fail|__chk_fail|exit
        |__run_exit_handlers|str(?:n?len|n?cmp|n?cpy|chr|dup)|_call_function_pointer|BaseThreadInitThunk
        |RtlUserThreadStart)$""",
    re.VERBOSE,
)
# Prefixes that others use too, and the runtime's files that define such functions. Valgrind prints no folder.
_FILES_BY_PREFIX = {
    "_dl_": re.compile(r"(?:^|/)(?:(?:elf|dlfcn|ldso)/|(?:dl[\w-]*|rtld[\w-]*|dynlink|tlsdesc)\.[chS]$)"),
    "_IO_": re.compile(
        r"""(?:^|/)(?:libio|stdio-common)/
          | ^(?:io\w+|libioP|(?:old)?w?(?:file|gen|str)ops|w?filedoalloc|\w*(?:printf|scanf)[\w-]*|f?(?:put|get)w?c\w*
            |f(?:eof|error|seek|tell)\w*|\w*memstream)\.[ch]$""",
        re.VERBOSE,
    ),
    "Py_": re.compile(
        r"""(?:^|/)(?:Objects|Python|Modules|Include|Parser|Programs|PC)/
          | ^(?:(?:frozen)?main|\w*object|py\w+|ceval\w*|modsupport|fileutils|(?:init|pre|path)config|refcount
            |get(?:args|path|version))\.[ch]$""",
        re.VERBOSE,
    ),
}
# CPython's private functions have plain names, so they do not count in a file that is plainly someone else's.
CPYTHON_FUNCTION = re.compile(
    r"do_call_core|call_function|function_code_fastcall|run_mod|run_eval_code_obj|type_call|subtype_dealloc|builtin_exec"
    r"|fatal_error(?:_exit)?|visit_decref|visit_reachable|subtract_refs|gc_collect_main|pymalloc_(?:alloc|free)"
)
_JAVA_PLUMBING = re.compile(r"^java\.lang\.invoke\.|^jdk\.internal\.foreign\.abi\.|\$\$Lambda\b|^0x[0-9a-f]+\.")
_JAVA_PROXY = re.compile(r"(?:(?:^|\.)\$Proxy|\$jnr\$ffi\$)\d+\.")
_JAVA_DISPATCHERS = ("com.sun.jna.", "jnr.ffi.", "com.kenai.jffi.")
_TEST_RUNNER = re.compile(
    r"""(?:org\.(?:junit|testng|scalatest|specs2|spockframework|gradle|apache\.maven\.surefire)
      | junit | munit | sbt | worker\.org\.gradle | io\.kotest | com\.intellij\.(?:junit\d*|rt))\.""",
    re.VERBOSE,
)
_PYTHON_TEST_RUNNER = re.compile(
    r"(?:^|[/\\])(?:_pytest|pluggy)[/\\]|-packages[/\\](?:pytest|xdist|execnet)[/\\]"
    r"|(?:python[\d.]+t?|Lib)[/\\]unittest[/\\](?!mock)"
    r"|[/\\](?:bin|Scripts)[/\\]py\.?test\b"
)
_MODULE_RUNNER = re.compile(r"^<frozen runpy>$|/(?:python[\d.]+t?|Lib)/runpy\.py$")
_CPYTHON_FOLDER = re.compile(r"(?:Objects|Python|Modules)/")


def native_frame(
    symbol: str | None,
    path: str | None = None,
    file: str | None = None,
    line: int | None = None,
    offset: int | None = None,
) -> Frame:
    """A frame from a symbol, mangled or not, and its library's path. It records what those say of its origin."""
    function, library = function_name(symbol or ""), base_name(path or "")
    from_runtime = _by_origin(symbol or "", function or "", path or "", file or "")
    return Frame("native", function, library or None, file, line, offset, from_runtime=from_runtime)


def is_runtime(frame: Frame) -> bool:
    if frame.from_runtime is not None:
        return frame.from_runtime
    return frame.kind == "native" and _by_name(frame.function or "", frame.library or "", frame.file or "")


def is_runtime_source(file: str) -> bool:
    return bool(_EMBEDDED_FILE.search(file) or _RUNTIME_FILE.search(file))


def is_java_platform(frame: Frame) -> bool:
    """Whether a Java frame belongs to the JDK, to JNA or to Scala's standard library."""
    prefixes = ("java.", "javax.", "jdk.", "sun.", "com.sun.", "scala.")
    return (frame.kind == "java" and (frame.function or "").startswith(prefixes)) or is_java_proxy(frame)


def is_test_runner(frame: Frame) -> bool:
    """Whether a frame belongs to a test framework, or to the build tool that started it."""
    if frame.kind == "python":
        return bool(_PYTHON_TEST_RUNNER.search(frame.file or ""))
    return frame.kind == "java" and bool(_TEST_RUNNER.match(frame.function or ""))


def is_module_runner(file: str) -> bool:
    """Whether a Python file is runpy, which starts `python -m`."""
    return bool(_MODULE_RUNNER.search(file))


def is_java_proxy(frame: Frame) -> bool:
    """The JDK and JNR number these classes as they make them, and may put one in its interface's package."""
    return frame.kind == "java" and frame.from_runtime is None and bool(_JAVA_PROXY.search(frame.function or ""))


def is_java_dispatch(frame: Frame) -> bool:
    """Whether a Java frame is part of JNA's or JNR's way to C, which is the same whatever function is called."""
    is_theirs = frame.kind == "java" and (frame.function or "").startswith(_JAVA_DISPATCHERS)
    return (is_theirs and frame.from_runtime is None) or is_java_proxy(frame)


def is_java_plumbing(frame: Frame) -> bool:
    """Whether a Java frame only passes a call on: a method handle, a downcall's stub, or the class of a lambda."""
    return frame.kind == "java" and frame.from_runtime is None and bool(_JAVA_PLUMBING.search(frame.function or ""))


def _by_origin(symbol: str, function: str, path: str, file: str) -> bool | None:
    """What a frame's names alone cannot tell, or None if they can."""
    is_rust = _is_rust(function, file)
    is_cpp = is_rust and not file and _CPP_SYMBOL.search(symbol) and not _RUST_HASH.search(symbol)
    is_runtime_library = _by_folder(path)
    if is_runtime_library is None and not is_cpp:
        return None
    is_in_jdk = _JDK_FUNCTION.match(function)
    return bool(is_runtime_library or is_in_jdk or _is_embedded(function, file) or (is_rust and not is_cpp))


@lru_cache(maxsize=1024)
def _by_folder(path: str) -> bool | None:
    """Whether a library with one of the common names is the runtime's. None for any other, or with no folder."""
    folder, _, library = path.replace("\\", "/").rpartition("/")
    if not folder or _WHOLE_NAME.fullmatch(library):
        return None
    if STANDARD_MODULE.match(library):
        if library.startswith("_"):
            return "-packages" not in folder
        return folder.endswith(("/lib-dynload", "/DLLs"))
    if _is_extension(library):
        return None
    if JDK_LIBRARY.fullmatch(library_stem(library)):
        if os.path.isfile(path):
            return os.path.isfile(f"{folder}/server/libjvm.so")
        return bool(_JDK_FOLDER.search(folder))
    return bool(_SYSTEM_FOLDER.search(folder)) if SYSTEM_LIBRARY.fullmatch(library_stem(library)) else None


@lru_cache(maxsize=8192)
def _by_name(function: str, library: str, file: str) -> bool:
    file = file.replace("\\", "/")
    if _is_embedded(function, file) or _is_rust(function, file):
        return True
    if not library:
        may_be_cpython = "/" not in file or _CPYTHON_FOLDER.search(file)
        is_named = _RUNTIME_FUNCTION.match(function) or (may_be_cpython and CPYTHON_FUNCTION.fullmatch(function))
        return bool(is_named or _has_runtime_prefix(function, file) or _RUNTIME_FILE.search(file))
    if STANDARD_MODULE.match(library):
        return True
    if _is_extension(library):  # `_json`, `_random` and some more of CPython's are known only by their sources.
        return library.startswith("_cffi_backend") or bool("Modules/" in file and _RUNTIME_FILE.search(file))
    stem = library_stem(library)
    is_in_jdk = JDK_LIBRARY.fullmatch(stem) and _JDK_FUNCTION.match(function)
    return bool(is_in_jdk or _LIBRARY.fullmatch(stem) or _WHOLE_NAME.fullmatch(library))


def _has_runtime_prefix(function: str, file: str) -> bool:
    return any(
        function.startswith(prefix) and (not file or files.search(file)) for prefix, files in _FILES_BY_PREFIX.items()
    )


def _is_extension(library: str) -> bool:
    return ".cpython" in library or ".abi3" in library or library.endswith(".pyd")


def _is_embedded(function: str, file: str) -> bool:
    return function in TRAMPOLINES or bool(_EMBEDDED_FUNCTION.match(function) or _EMBEDDED_FILE.search(file))


def _is_rust(function: str, file: str) -> bool:
    return bool(_RUST_FUNCTION.match(function)) and (not file or file.endswith(".rs"))
