"""The small program that starts and times workloads. Guardian runs its text; it is not imported.

It stays alive between launches, so that a sandbox is built once. It is small because a child's peak
memory starts at the size of its parent. In a sandbox it is process 1, which no workload can signal.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import resource
import select
import sys
import time
from errno import ENOEXEC

IS_LINUX = sys.platform == "linux"
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PRIVATE_TARGETS = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random", "/memfd:", "/proc/")


def read_clock() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def read_proc_file(path: str) -> list[bytes]:
    """The fields of a file under /proc. Empty once its process is gone, or without /proc."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().split()
    except OSError:
        return []


def list_directory(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def read_schedstat(task: str) -> tuple[float, float]:
    """Seconds that a thread has run, and has waited in the run queue. Zero where unknown."""
    fields = read_proc_file(f"{task}/schedstat")
    return (int(fields[0]) / 1e9, int(fields[1]) / 1e9) if fields else (0.0, 0.0)


def list_descendants(pid: int | str) -> list[int]:
    children = [
        int(child)
        for thread in list_directory(f"/proc/{pid}/task")
        for child in read_proc_file(f"/proc/{pid}/task/{thread}/children")
    ]
    return children + [descendant for child in children for descendant in list_descendants(child)]


def find_shared_resource(pid: int) -> str:
    """A socket, device or file open for writing, at which two launches could collide."""
    for descriptor in list_directory(f"/proc/{pid}/fd"):
        try:
            target = os.readlink(link := f"/proc/{pid}/fd/{descriptor}")
            is_writable = os.lstat(link).st_mode & 0o200
        except OSError:
            continue
        if target.startswith("socket:"):
            return "a socket"
        if is_writable and target.startswith("/") and not target.startswith(PRIVATE_TARGETS):
            return target[:200]
    return ""


class Probe:
    """Polls a workload's threads and open files, which cannot be read once it has ended."""

    def __init__(self) -> None:
        self.threads: dict[str, tuple[float, float]] = {}
        self.shared_resource = ""

    def poll_workload(self) -> None:
        for pid in list_descendants("self"):
            self.shared_resource = self.shared_resource or find_shared_resource(pid)
            for thread in list_directory(f"/proc/{pid}/task"):
                if any(times := read_schedstat(f"/proc/{pid}/task/{thread}")):
                    self.threads[thread] = times

    def get_runnable_ratio(self) -> float:
        """Runnable time over CPU time, of the threads that did 5% of the work or more."""
        total = sum(run for run, _ in self.threads.values())
        busy = [times for times in self.threads.values() if times[0] > 0.05 * total]
        return sum(map(sum, busy)) / sum(run for run, _ in busy) if busy else 1.0


def wait_for_exit(pid: int, probe: Probe | None) -> float:
    """The time at which the workload ended. It stays unreaped, so that its schedstat is readable.

    The time that the launcher itself then waited for a core is no part of the workload's.
    """
    started = read_clock()
    queued_before = read_schedstat("/proc/self")[1]
    while True:
        exited = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | (os.WNOHANG if probe else 0))
        if exited and exited.si_pid == pid:
            delay = read_schedstat("/proc/self")[1] - queued_before
            return read_clock() - delay
        if exited:
            os.waitpid(exited.si_pid, 0)  # an orphan
        elif probe:
            probe.poll_workload()
        queued_before = read_schedstat("/proc/self")[1]
        if probe and not exited:
            interval = min(max(0.002, (read_clock() - started) / 50), 0.05)
            _signal.sigtimedwait([_signal.SIGCHLD], interval)


def start_workload(
    argv: list[str], cwd: str, env: dict[str, str], descriptors: list[int], start_pipe: int
) -> int:
    """Returns the process id. The child writes its start times, or an errno, to `start_pipe`."""
    if pid := os.fork():
        return pid
    try:
        import fcntl

        os.setsid()
        start_pipe, *descriptors = (
            fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 64)
            for descriptor in (start_pipe, *descriptors)
        )
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
        for ignored_signal in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(ignored_signal, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])
        os.chdir(cwd)
        paths = (f"{entry or '.'}/{argv[0]}" for entry in env.get("PATH", os.defpath).split(":"))
        executables = (path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path))
        program = argv[0] if "/" in argv[0] else next(executables, "")
        # The clocks start last, so that the workload is not charged for any of the above.
        queued = read_schedstat("/proc/self")[1]
        os.write(start_pipe, b"0 %r %r %r\n" % (queued, time.process_time(), read_clock()))
        try:
            os.execve(program, argv, env)
        except OSError as error:
            if error.errno != ENOEXEC:
                raise
            os.execve("/bin/sh", ["sh", program, *argv[1:]], env)  # as execvp does
    except OSError as error:
        os.write(start_pipe, b"%d 0 0 %r\n" % (error.errno or 0, read_clock()))
    finally:
        os._exit(127)


def kill_descendants(pid: int) -> None:
    """End and reap what the workload left running. Daemons are re-parented to the launcher."""
    targets = [-1] if os.getpid() == 1 else [-pid]
    while True:
        for target in (*targets, *list_descendants("self")):
            try:  # noqa: SIM105
                os.kill(target, _signal.SIGKILL)
            except OSError:
                pass
        try:
            os.wait()
        except ChildProcessError:
            return


def read_scratch_state(directories: list[str]) -> list[object]:
    """What a workload could leave for the next one: files in scratch space, System V objects."""
    state: list[object] = [os.statvfs(directory).f_ffree for directory in directories]
    for kind in ("shm", "sem", "msg") if directories else ():
        state.append(read_proc_file(f"/proc/sysvipc/{kind}"))
    return state


def measure_workload(
    pid: int, start_pipe: int, probe: Probe | None
) -> tuple[float | str | None, ...]:
    """Wait for the workload. Returns its exit code, errno, and the fields of ResourceUsage."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start_lines = b""
    while chunk := os.read(start_pipe, 256):  # until the exec, which closes the pipe
        start_lines += chunk
    ended = wait_for_exit(pid, probe) if IS_LINUX else None
    main_thread_cpu, queued = read_schedstat(f"/proc/{pid}")
    _, status, usage = os.wait4(pid, 0)
    ended = ended or read_clock()
    kill_descendants(pid)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    errno, queued_before, cpu_before, started = map(float, start_lines.splitlines()[-1].split())
    wrote_to_disk = after.ru_oublock > before.ru_oublock
    return (
        os.waitstatus_to_exitcode(status),
        int(errno),
        max(ended - started, 1e-6),
        after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime - cpu_before,
        usage.ru_maxrss * (1024 if IS_LINUX else 1),
        max(0.0, main_thread_cpu - cpu_before),
        queued - queued_before,
        after.ru_nvcsw - before.ru_nvcsw,
        probe.get_runnable_ratio() if probe else None,
        (probe.shared_resource if probe else None) or ("a file" if wrote_to_disk else None),
    )


def serve_requests(scratch_directories: list[str]) -> None:
    channel = _socket.socket(fileno=0)
    clean_state = read_scratch_state(scratch_directories)
    parent_pid = os.getppid()
    workload_pid = 0

    def shut_down(*_: object) -> None:
        if workload_pid:
            kill_descendants(workload_pid)
        os._exit(0)

    def check_parent(*_: object) -> None:
        if os.getppid() != parent_pid:
            shut_down()

    if IS_LINUX:
        import ctypes

        _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])  # for sigtimedwait
        allowed_cpus = os.sched_getaffinity(0)
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if os.getpid() == 1:
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # workloads may not trace their own timer
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    else:
        _signal.signal(_signal.SIGTERM, shut_down)
        _signal.signal(_signal.SIGALRM, check_parent)
        _signal.setitimer(_signal.ITIMER_REAL, 1, 1)
    while True:
        size, ancillary, *_ = channel.recvmsg(8, 256)
        if not size:
            return
        argv, cwd, env, cpu, is_probe = marshal.loads(channel.recv(int(size), _socket.MSG_WAITALL))
        if IS_LINUX:
            os.sched_setaffinity(0, allowed_cpus if cpu is None else [cpu])
        if argv:
            descriptors = list(memoryview(ancillary[0][2]).cast("i"))
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            read_end, write_end = os.pipe()
            workload_pid = start_workload(argv, cwd, env, descriptors, write_end)
            for descriptor in (*descriptors, write_end):
                os.close(descriptor)
            report = measure_workload(workload_pid, read_end, Probe() if is_probe else None)
            workload_pid = 0
            os.close(read_end)
            is_clean = read_scratch_state(scratch_directories) == clean_state
            channel.sendall(marshal.dumps((is_clean, *report)))
        elif cpu is not None:
            channel.sendall(b".")
        # The other side of the pair must not get the whole core once this side has ended.
        while cpu is not None and not select.select([channel], [], [], 0)[0]:
            pass


if __name__ == "__main__":
    serve_requests(sys.argv[1:])
