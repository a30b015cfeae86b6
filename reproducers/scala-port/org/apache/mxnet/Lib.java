package org.apache.mxnet;

import com.sun.jna.*;
import com.sun.jna.ptr.*;
import java.io.File;
import java.util.*;

/** The libmxnet.so of the wheel in the case's Python environment. */
public final class Lib {
    private static final int SIGSEGV = 11;
    private static final NativeLibrary MXNET = load();

    private static NativeLibrary load() {
        File[] versions = new File(System.getenv("VIRTUAL_ENV"), "lib").listFiles();
        // A wheel's build takes over SIGSEGV as it loads, and the JVM cannot do without that signal.
        Function sigaction = NativeLibrary.getInstance("c").getFunction("sigaction");
        Memory handler = new Memory(256);
        sigaction.invokeInt(new Object[] {SIGSEGV, null, handler});
        NativeLibrary library = NativeLibrary.getInstance(versions[0] + "/site-packages/mxnet/libmxnet.so");
        sigaction.invokeInt(new Object[] {SIGSEGV, handler, null});
        return library;
    }

    public static void call(String function, Object... arguments) {
        if (MXNET.getFunction(function).invokeInt(arguments) != 0)
            throw new IllegalStateException(MXNET.getFunction("MXGetLastError").invokeString(new Object[0], false));
    }

    /** Calls a function whose last parameter receives a handle. */
    public static Pointer make(String function, Object... arguments) {
        PointerByReference handle = new PointerByReference();
        Object[] all = Arrays.copyOf(arguments, arguments.length + 1);
        all[arguments.length] = handle;
        call(function, all);
        return handle.getValue();
    }
}
