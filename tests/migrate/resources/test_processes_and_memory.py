"""Workers, and the memory that they share, move with no capability."""

import pytest

pytestmark = pytest.mark.usefixtures("root")  # to give each host a /dev/shm of its own

WORKERS = """
import multiprocessing, sys
from multiprocessing.shared_memory import SharedMemory

def add(name, lock, total):
    block = SharedMemory(name)
    with lock:
        total.value += block.buf[0]

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    block, lock, total = SharedMemory(create=True, size=10), context.Lock(), context.Value("i")
    with context.Pool(2) as pool:
        total.value = sum(pool.map(abs, range(-9, 0)))
        lock.acquire()
        print("ready", flush=True)
        input()
        block.buf[0] = 100
        late = context.Process(target=add, args=(block.name, lock, total))
        late.start()
        total.value += sum(pool.map(abs, range(-4, 0)))
        lock.release()
        late.join()
        print(total.value)
    block.unlink()
"""


def saved_and_moved_twice(user, job):
    job.dump("periodic")
    job.call("thaw")
    return user.move(user.move(job))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_keeps_its_workers_locks_and_shared_memory(user, method):
    user.write("workers.py", WORKERS)
    job = user.start("python3", "workers.py", method)
    assert saved_and_moved_twice(user, job).finish() == 0
    assert user.log == "ready\n155\n"
    assert not list((job.host / "shm").glob("psm_*"))


def test_background_processes_whose_parent_has_exited_move_with_their_pipes(user):
    script = """
        mkfifo a b; exec 3<>a 4<>b
        (setsid sh -c 'read x <&3; echo $((x + 1)) >&4' &)
        (python3 -c 'if 1:
            import threading, os
            work = lambda: print("orphan of", os.getppid(), "got", open(4).readline(), end="")
            threading.Thread(target=work).start()
            open("started", "w")' && touch finished &)
        until [ -e started ]; do sleep 0.05; done
        echo ready; read x; echo 41 >&3
        until [ -e finished ]; do sleep 0.05; done; wait; exit 3
    """
    job = saved_and_moved_twice(user, user.start("sh", "-c", script))
    assert job.finish() == 3
    assert user.log.endswith(" got 42\n")


def test_a_memfd_is_still_one_with_its_mappings(user):
    code = """
import fcntl, mmap, os
fd = os.memfd_create("x", os.MFD_ALLOW_SEALING); os.ftruncate(fd, 8192); os.pwrite(fd, b"a", 4096)
shared, private = mmap.mmap(fd, 4096, offset=4096), mmap.mmap(fd, 8192, mmap.MAP_PRIVATE)
fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
before = os.listdir("/proc/self/fd")
print("ready"); input()
shared[1:2] = b"b"; os.pwrite(fd, b"c", 4098)
print(shared[:3], os.pread(fd, 3, 4096), private[4096:4097], fcntl.fcntl(fd, fcntl.F_GET_SEALS))
exit(os.listdir("/proc/self/fd") != before)
"""
    assert saved_and_moved_twice(user, user.python(code)).finish() == 0
    assert user.log == "ready\nb'abc' b'abc' b'a' 4\n"


def test_shared_memory_of_which_each_process_has_another_part_keeps_its_content(user):
    main = """
        #include <stdio.h>
        #include <sys/mman.h>
        int main() {
            char *memory = mmap(0, 3 * 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            memory[0] = 1, memory[4096] = 2, memory[8192] = 3;
            int status, child = fork();
            munmap(memory + (child ? 0 : 8192), 4096);
            if (child) return wait(&status), memory[4096] * 10 + memory[8192];
            usleep(100000); puts("ready"); fflush(stdout); getchar();
            memory[4096] += memory[0];
        }
    """
    assert saved_and_moved_twice(user, user.start(user.compile("parts", main))).finish() == 33


SYSTEM_V = """
    #include <stdio.h>
    #include <sys/sem.h>
    #include <sys/shm.h>
    int main() {
        int kept = shmget(77, 5000, IPC_CREAT | 0600), doomed = shmget(IPC_PRIVATE, 100, 0600);
        int set = semget(IPC_PRIVATE, 2, 0600), status;
        char *first = shmat(kept, 0, 0), *second = shmat(doomed, 0, 0);
        first[4999] = 20, second[0] = 1; shmdt(first); shmctl(doomed, IPC_RMID, 0);
        semop(set, &(struct sembuf){1, 5, FLAGS}, 1);
        if (!fork()) return semop(set, &(struct sembuf){0, -1, 0}, 1) || (second[0] += 2, 0);
        puts("ready"); fflush(stdout); getchar();
        semop(set, &(struct sembuf){0, 1, 0}, 1); wait(&status);
        first = shmat(shmget(77, 0, 0), 0, 0);
        return status ? 1 : first[4999] + second[0] + semctl(set, 1, GETVAL) + shmdt(second);
    }
"""


def test_system_v_memory_and_semaphores_keep_their_ids_keys_and_content(user):
    job = user.start(user.compile("ipc", SYSTEM_V, "-DFLAGS=0"))
    assert saved_and_moved_twice(user, job).finish() == 28


def test_a_semaphore_that_is_held_with_undo_is_refused_and_unharmed(user):
    job = user.start(user.compile("ipc", SYSTEM_V, "-DFLAGS=SEM_UNDO"))
    assert "holds a System V semaphore with SEM_UNDO" in job.refusal()
    assert job.finish() == 28


def test_the_io_uring_of_libuv_is_replaced_by_one_that_works(user):
    main = """
        #include <linux/io_uring.h>
        #include <stdio.h>
        #include <sys/epoll.h>
        #include <sys/mman.h>
        #define AT(offset) ((unsigned *)(queues + offset))
        int main() {
            struct io_uring_params p = {};
            int ring = syscall(425, 256, &p), poll = epoll_create(1);
            char *queues = mmap(0, 3 * 4096, 3, MAP_SHARED, ring, 0);
            struct io_uring_sqe *entries = mmap(0, 256 * 64, 3, MAP_SHARED, ring, IORING_OFF_SQES);
            for (int i = 0; i < 256; i++) AT(p.sq_off.array)[i] = i;
            for (int turn = 0; turn < 6; turn++) {
                if (turn == 3) puts("ready"), fflush(stdout), getchar();
                entries[(*AT(p.sq_off.tail))++] = (struct io_uring_sqe){
                    .opcode = IORING_OP_EPOLL_CTL, .fd = poll, .off = 1, .len = 1 + turn % 2,
                    .addr = (long)&(struct epoll_event){EPOLLOUT}, .user_data = turn};
                if (syscall(426, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0) != 1) return 1;
                struct io_uring_cqe *done = (void *)AT(p.cq_off.cqes);
                done += (*AT(p.cq_off.head))++;
                if (done->res || done->user_data != turn) return 2;
            }
        }
    """
    job = user.start(user.compile("ring", main))
    assert job.call("examine") == [[], []]
    assert saved_and_moved_twice(user, job).finish() == 0
