//! The folder that stands in for the driver's description of the machine in sysfs.

use std::fmt::Display;
use std::fs;
use std::path::Path;

/// A simulated GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gpu {
    /// A gfx1250 of ASIC revision 0.
    A0,
    /// A gfx1250 of ASIC revision 1.
    B0,
    /// A gfx1031, also of revision 0.
    Other,
}

impl Gpu {
    fn properties(self, node: usize) -> String {
        // The relabelling tool presents gfx1030 as gfx1250.
        let version = if self == Self::Other { 100301 } else { 100300 };
        let (doorbell_type, debug_firmware, revision) = (2 << 12, 1 << 29, u32::from(self == Self::B0) << 22);
        let capability = doorbell_type | debug_firmware | revision;
        format!(
            "gfx_target_version {version}\ncapability {capability}\ndrm_render_minor {}\n\
             simd_count 4\nsimd_per_cu 2\narray_count 1\nsimd_arrays_per_engine 1\ncu_per_simd_array 2\n\
             max_waves_per_simd 16\nwave_front_size 32\nlds_size_in_kb 64\nmax_slots_scratch_cu 32\n\
             mem_banks_count 1\nio_links_count 1\nnum_cp_queues 8\nmax_engine_clk_fcompute 2000\n\
             vendor_id 4098\ndevice_id 65535",
            127 + node
        )
    }
}

/// Describes a machine with one CPU, which is node 0, and `gpus`.
pub fn write(folder: &Path, gpus: &[Gpu]) {
    let file = |name: &str, content: &dyn Display| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    };
    let memory = |heap_type: u32| format!("heap_type {heap_type}\nsize_in_bytes {}", 4u64 << 30);
    file("generation_id", &1);
    file("system_properties", &"platform_oem 0");
    file("nodes/0/gpu_id", &0);
    file("nodes/0/properties", &"cpu_cores_count 1\nsimd_count 0\nmem_banks_count 1");
    file("nodes/0/mem_banks/0/properties", &memory(0));
    for (node, gpu) in (1..).zip(gpus) {
        let link = format!("type 2\nnode_from {node}\nnode_to 0\nweight 20\nflags 1");
        file(&format!("nodes/{node}/gpu_id"), &(1000 + node));
        file(&format!("nodes/{node}/properties"), &gpu.properties(node));
        file(&format!("nodes/{node}/mem_banks/0/properties"), &memory(1));
        file(&format!("nodes/{node}/io_links/0/properties"), &link);
    }
}
