// A plugin for qemu-user 7 and 8. It counts the main thread's instructions in the file $COUNT, as
// one 64-bit number, where the emulated program can read it.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

// Debian ships no header for these.
struct block;
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);

int qemu_plugin_version = 1;
static uint64_t *count;

static void ran(unsigned thread, void *length) {
    if (thread == 0) *count += (uintptr_t)length;
}

static void translated(uint64_t id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id) {
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("COUNT"), O_RDWR), 0);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    return count == MAP_FAILED;
}
