/* The tables that Xen's own linker script gathers. */
SECTIONS
{
    .xen.tables : ALIGN(64) {
        __setup_start = .;            KEEP(*(.init.setup))          __setup_end = .;
        __initcall_start = .;         KEEP(*(.initcall1.init))      __initcall_end = .;
        __start_schedulers_array = .; KEEP(*(.data.schedulers))     __end_schedulers_array = .;
    }
    .xen.percpu : ALIGN(64) {
        __per_cpu_start = .;          *(.bss.percpu*)               __per_cpu_data_end = .;
    }
}
INSERT AFTER .data;
