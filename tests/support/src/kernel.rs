//! Wraps instructions in what makes them a kernel: symbols, a descriptor and metadata.

/// A kernel written in assembly. It starts with its argument block's address in `s[0:1]`.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub name: String,
    /// The instructions, the final `s_endpgm` included.
    pub body: String,
    pub vgprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub private_bytes: u32,
    pub max_workgroup: u32,
    /// More `.amdhsa_*` lines for the descriptor.
    pub directives: String,
}

impl Kernel {
    /// A kernel named `k` with 64 VGPRs.
    pub fn new(body: impl Into<String>) -> Self {
        Self {
            name: "k".into(),
            body: body.into(),
            vgprs: 64,
            sgprs: 106,
            lds_bytes: 0,
            private_bytes: 0,
            max_workgroup: 128,
            directives: String::new(),
        }
    }

    /// A code object with just this kernel.
    pub fn assemble(&self) -> Vec<u8> {
        crate::assemble(&Self::source(std::slice::from_ref(self), ""))
    }

    /// The source of an object with `kernels`, whose code is followed by the assembly in `rest`.
    pub fn source(kernels: &[Kernel], rest: &str) -> String {
        let code: String = kernels.iter().map(Self::code).collect();
        let descriptors: String = kernels.iter().map(Self::descriptor).collect();
        let metadata: String = kernels.iter().map(Self::metadata).collect();
        format!(
            ".text\n{code}{rest}\n.rodata\n{descriptors}\
             .amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n{metadata}...\n.end_amdgpu_metadata\n"
        )
    }

    fn code(&self) -> String {
        let Self { name, body, .. } = self;
        format!(
            ".text\n.globl {name}\n.protected {name}\n.p2align 8\n.type {name},@function\n\
             {name}:\n{body}\n.size {name}, .-{name}\n"
        )
    }

    fn descriptor(&self) -> String {
        let Self { name, vgprs, sgprs, lds_bytes, private_bytes, directives, .. } = self;
        format!(
            ".p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr {sgprs}\n\
             .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 64\n\
             .amdhsa_group_segment_fixed_size {lds_bytes}\n.amdhsa_private_segment_fixed_size {private_bytes}\n\
             {directives}\n.end_amdhsa_kernel\n"
        )
    }

    fn metadata(&self) -> String {
        let Self { name, vgprs, sgprs, lds_bytes, private_bytes, max_workgroup, .. } = self;
        format!(
            "  - {{ .name: {name}, .symbol: {name}.kd, .vgpr_count: {vgprs}, .sgpr_count: {sgprs}, \
             .group_segment_fixed_size: {lds_bytes}, .private_segment_fixed_size: {private_bytes}, \
             .kernarg_segment_size: 64, .kernarg_segment_align: 8, .wavefront_size: 32, \
             .max_flat_workgroup_size: {max_workgroup} }}\n"
        )
    }
}
