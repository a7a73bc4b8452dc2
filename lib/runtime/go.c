#include "runtime/go.h"

#include "program/code.h"

#include <string.h>

/* The first word of the function table (pclntab) gives the release that defined its format. */
#define TABLE_OF_GO_1_16 UINT32_C(0xfffffffa)
#define TABLE_OF_GO_1_18 UINT32_C(0xfffffff0)
#define TABLE_OF_GO_1_20 UINT32_C(0xfffffff1)

/* How runtime.moduledata has begun since Go 1.16. */
typedef struct {
    uint64_t table;
    struct {
        uint64_t address, length, capacity;
    } parts[6];
    uint64_t buckets;
    hp_range functions, text;
} module_data;

typedef struct {
    hp_range range;
    hp_abi abi;
} go_text;

static bool read_go_text(const hp_process *process, const hp_module *module,
                         const module_data *data, go_text *text) {
    uint32_t format = 0;
    if (!hp_contains(module->range, data->table) || data->parts[0].address <= data->table ||
        !hp_size(data->functions) || !hp_covers(data->text, data->functions) ||
        !hp_covers(module->range, data->text) ||
        hp_read_some(process, data->table, &format, sizeof format) != sizeof format ||
        (format != TABLE_OF_GO_1_16 && format != TABLE_OF_GO_1_18 && format != TABLE_OF_GO_1_20))
        return false;
    /* Go 1.17 passes in registers too, but its table cannot be told from that of 1.16. */
    *text =
        (go_text){data->text, format == TABLE_OF_GO_1_16 ? HP_ABI_GO_STACK : HP_ABI_GO_REGISTERS};
    return true;
}

/* The process's copy is searched, because the file's lacks its relocations. */
static bool search_segment(const hp_process *process, const hp_module *module,
                           const Elf64_Phdr *segment, go_text *text) {
    uint8_t block[32768];
    uint64_t end = module->bias + segment->p_vaddr + segment->p_filesz;
    for (uint64_t at = hp_align_up(module->bias + segment->p_vaddr, sizeof at); at < end;
         at += sizeof block - sizeof(module_data)) {
        size_t size = hp_read_some(process, at, block, hp_min(sizeof block, end - at));
        if (size < sizeof(module_data))
            return false;
        for (size_t offset = 0; offset + sizeof(module_data) <= size; offset += sizeof at) {
            module_data data;
            memcpy(&data, block + offset, sizeof data);
            if (read_go_text(process, module, &data, text))
                return true;
        }
    }
    return false;
}

/* Where the runtime's description cannot be found, the whole module counts as Go. */
static go_text find_go_text(const hp_process *process, const hp_module *module) {
    go_text text = {module->range, HP_ABI_GO_STACK};
    HP_EACH (segment, &module->image->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            search_segment(process, module, segment, &text))
            break;
    return text;
}

/* Go's linker marks a function with this suffix if it takes its arguments on the stack. */
static bool is_assembly(const hp_symbol *symbol) {
    const char *suffix = symbol ? strrchr(symbol->name, '.') : NULL;
    return suffix && strcmp(suffix, ".abi0") == 0;
}

hp_abi hp_abi_at(hp_program *program, uint64_t address) {
    const hp_module *module = hp_module_at(program, address);
    if (!module || !module->image->has_go_code)
        return HP_ABI_C;
    go_text text = find_go_text(program->process, module);
    if (!hp_contains(text.range, address))
        return HP_ABI_C;
    hp_function function;
    return hp_function_at(program, address, &function) && is_assembly(function.symbol)
               ? HP_ABI_GO_STACK
               : text.abi;
}
