"""A job computes what it would in a plain shell, whether it is frozen, saved, refused or moved."""

import signal
import time

import pytest

from tests.rig import eventually

HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in (
        "errno", "linux/futex", "poll", "signal", "stdio", "stdlib", "string", "sys/epoll",
        "sys/select", "sys/sem", "sys/socket", "sys/syscall", "sys/time", "sys/wait", "time",
        "unistd", "pthread",
    )
)  # fmt: skip
# Each of these waits for 3 s in a thread of its own, and is true if it ended by its timeout.
WAITS = {
    "sleep": "sleep(3) == 0",
    "usleep": "usleep(3000000) == 0",
    "nanosleep": "syscall(SYS_nanosleep, &three, NULL) == 0",
    "poll": "poll(NULL, 0, 3000) == 0",
    "select": "select(0, 0, 0, 0, &(struct timeval){3, 0}) == 0",
    "epoll": "epoll_wait(epoll_create(1), &(struct epoll_event){}, 1, 3000) == 0",
    "futex": "syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &three) < 0 && errno == ETIMEDOUT",
    "sigtimedwait": "sigtimedwait(&(sigset_t){}, NULL, &three) < 0 && errno == EAGAIN",
    "recv": "recv(with_timeout(), &(char){0}, 1, 0) < 0 && errno == EAGAIN",
}
WAITERS = (
    HEADERS
    + """
struct timespec three = {3, 0};
double now() {
    struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9;
}
int with_timeout() {
    int ends[2]; socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3, 0}, 16); return ends[0];
}
#define WAITER(name, call) void *wait_##name(void *_) { \\
    double began = now(); int timed_out = call; \\
    if (!timed_out || now() - began < 2.99) printf(#name " was cut short\\n"); }
"""
    + "".join(f"WAITER({name}, ({call}))\n" for name, call in WAITS.items())
    + f"void *(*all[])(void *) = {{{', '.join(f'wait_{name}' for name in WAITS)}}};"
    + f"""
int main() {{
    pthread_t threads[{len(WAITS)}];
    for (int i = 0; i < {len(WAITS)}; i++) pthread_create(threads + i, 0, all[i], 0);
    usleep(100000); puts("ready"); fflush(stdout);
    for (int i = 0; i < {len(WAITS)}; i++) pthread_join(threads[i], 0);
    puts("done");
}}"""
)


def freeze(user, job):
    job.call("freeze")
    job.call("thaw")
    return job


def save(user, job):
    job.dump(f"image-{time.monotonic_ns()}")
    job.call("thaw")
    return job


def refuse(user, job):
    # The cap is only found to be too low once CRIU has run.
    assert "cap" in job.refusal(cap_mib=1)
    job.call("thaw")
    return job


def move(user, job):
    return user.move(job)


each_disturbance = pytest.mark.parametrize("disturb", [freeze, save, move])


@pytest.mark.parametrize("disturb", [freeze, save, refuse, move])
def test_no_wait_is_cut_short(user, disturb):
    job = user.start(user.compile("waiters", WAITERS))
    assert disturb(user, disturb(user, job)).call("wait") == 0
    assert user.log == "ready\ndone\n"


@pytest.mark.parametrize("name", ["sleep", "usleep", "poll", "epoll", "futex"])
def test_a_wait_that_is_longer_than_the_time_between_freezes_still_ends(user, name):
    main = f'int main() {{ puts("ready"); fflush(stdout); printf("got %d\\n", {WAITS[name]}); }}'
    job = user.start(user.compile("waiter", f"{HEADERS} struct timespec three = {{3, 0}}; {main}"))

    def has_ended():
        for _ in range(2):
            time.sleep(0.25)
            job.call("observe")
        freeze(user, job)
        return "got" in user.log

    eventually(has_ended, "the wait to end")
    assert user.log == "ready\ngot 1\n"


def test_a_wait_that_somebody_else_had_stopped_is_not_cut_short_by_a_move(user):
    main = 'int main() { puts("ready"); fflush(stdout); return sleep(3); }'
    job = user.start(user.compile("sleeper", HEADERS + main))
    job.call("signal", signal.SIGSTOP)
    eventually(lambda: job.call("states") == ["T"])
    job.call("signal", signal.SIGCONT)
    eventually(lambda: job.call("states") == ["S"])
    assert user.move(job).call("wait") == 0


@each_disturbance
def test_no_handler_runs_for_the_stop_or_the_continuation(user, disturb):
    code = """
import signal, subprocess
for number in (signal.SIGCONT, signal.SIGCHLD):
    signal.signal(number, lambda number, _: print(signal.Signals(number).name))
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
print("ready"); input(); print("closing")
child.communicate()
"""
    assert disturb(user, disturb(user, user.python(code))).finish() == 0
    assert user.log == "ready\nclosing\nSIGCHLD\n"


@pytest.mark.parametrize("moves", [False, True])
def test_a_signal_that_came_meanwhile_still_interrupts_a_wait(user, moves):
    main = """
        void nothing(int _) {}
        int main() { signal(SIGUSR1, nothing); puts("ready"); fflush(stdout); return pause() + 8; }
    """
    job = user.start(user.compile("pauser", HEADERS + main))
    eventually(lambda: job.call("states") == ["S"])
    job.dump()
    job = user.restore() if moves else job
    job.call("signal", signal.SIGUSR1)
    assert job.finish() == 7


@each_disturbance
def test_a_long_write_and_a_long_receive_transfer_everything(user, disturb):
    main = """
        char sent[3000000], got[sizeof sent];
        int main() {
            int ends[2], pipes[2], status; socketpair(AF_UNIX, SOCK_STREAM, 0, ends); pipe(pipes);
            for (int i = 0; i < sizeof sent; i++) sent[i] = i % 251;
            if (!fork()) exit(write(pipes[1], sent, sizeof sent) != sizeof sent);
            write(ends[0], sent, 1000);
            if (!fork())
                exit(recv(ends[1], got, 2000, MSG_WAITALL) != 2000 || bcmp(sent, got, 2000));
            usleep(200000); puts("ready"); fflush(stdout); getchar();
            write(ends[0], sent + 1000, 1000); close(pipes[1]);
            for (int n, at = 0; (n = read(pipes[0], got + at, sizeof got - at)) > 0;) at += n;
            while (wait(&status) > 0) if (status) return 1;
            return 2 * !!bcmp(sent, got, sizeof sent);
        }
    """
    job = user.start(user.compile("transfers", HEADERS + main))
    assert disturb(user, disturb(user, job)).finish() == 0


@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        ("timeout", "3", "sh", "-c", "echo ready; read x"),
        ("perl", "-e", "alarm 3; $| = 1; print 'ready'; <STDIN>"),
        ("bash", "-c", "(sleep 3; kill $$) & sleep 0.1; echo ready; read x"),
    ],
    ids=["timeout", "alarm", "sleep"],
)
def test_a_freeze_does_not_use_up_a_timeout(user, command, moves):
    job = user.start(*command)
    job.call("freeze")
    time.sleep(3.2)
    job = user.move(job) if moves else freeze(user, job)
    time.sleep(0.2)
    assert job.finish() == 0


@each_disturbance
def test_a_timeout_still_expires(user, disturb):
    job = user.start("timeout", "2", "sh", "-c", "echo ready; read x")
    assert disturb(user, job).call("wait") == 124


def test_the_monotonic_clock_of_a_job_that_moves_leaves_out_its_freeze(user):
    code = """
import time
wall, steady = time.time(), time.monotonic()
print("ready"); input()
exit((time.time() - wall) - (time.monotonic() - steady) < 2)
"""
    job = user.python(code)
    job.call("freeze")
    time.sleep(2.1)
    assert user.move(job).finish() == 0


@each_disturbance
def test_a_process_that_the_job_has_stopped_stays_stopped(user, disturb):
    script = (
        "sleep 600 & sleep 0.1; kill -STOP $!; sleep 0.1; echo ready; read x; cat /proc/$!/stat"
    )
    assert disturb(user, user.start("sh", "-c", script)).finish() == 0
    assert "(sleep) T" in user.log


def test_a_process_that_is_to_die_with_its_parent_survives_a_move(user):
    code = "import ctypes; ctypes.CDLL(None).prctl(1, 9, 0, 0, 0); print('ready'); input()"
    assert user.move(user.python(code)).finish() == 0
