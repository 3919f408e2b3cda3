//! Safe wrappers for what an HSA application does with code objects.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::io::Write;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use hotswap_tool::hsa::client::{RUNTIME, Runtime};
use hotswap_tool::hsa::sys::*;
use hotswap_tool::hsa_call;

/// A way for an object to reach the loader.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// A reader on memory.
    #[default]
    Memory,
    /// A reader on a whole file.
    File,
    /// A reader on part of a file, through the loader extension.
    Range,
    /// The same, with the extension's table from the deprecated getter.
    RangeOldGetter,
    /// The deprecated code object, which needs no reader.
    Deserialize,
}

/// A started runtime. It is shut down only on request, as in most programs.
pub struct Hsa {
    pub api: CoreApiTable,
    pub gpus: Vec<hsa_agent_t>,
}

impl Hsa {
    pub fn start() -> Self {
        // SAFETY: the name is that of the HSA runtime.
        let runtime = unsafe { Runtime::open(RUNTIME.as_ref()) }.expect("the HSA runtime is installed");
        let gpus = runtime.start().expect("the HSA runtime starts");
        Self { api: *runtime.api(), gpus: gpus.iter().map(|gpu| gpu.agent).collect() }
    }

    pub fn shut_down(self) {
        // SAFETY: nothing borrows the runtime any more.
        check(unsafe { hsa_call!(self.api.shut_down) }).unwrap();
    }

    /// The loader extension's functions, fetched as `route` says.
    pub fn loader(&self, route: Route) -> LoaderTable {
        let (api, extension) = (&self.api, HSA_EXTENSION_AMD_LOADER as u16);
        // SAFETY: the table is that of version 1.2.
        result_of(|table: *mut LoaderTable| unsafe {
            match route {
                Route::RangeOldGetter => {
                    hsa_call!(api.system_get_extension_table, extension, 1, 2, table.cast())
                }
                _ => hsa_call!(
                    api.system_get_major_extension_table,
                    extension,
                    1,
                    size_of::<LoaderTable>(),
                    table.cast()
                ),
            }
        })
        .unwrap()
    }

    /// Offers `object` to the runtime. A file is closed and gone before the load, as HIP's may be.
    pub fn reader<'a>(&'a self, object: &'a [u8], route: Route) -> Result<Reader<'a>, Failure> {
        const MARGIN: &[u8] = &[0xff; 4104];
        let file = |parts: &[&[u8]]| -> File {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&parts.concat()).unwrap();
            file
        };
        let (api, start, size) = (&self.api, object.as_ptr().cast::<c_void>(), object.len());
        // SAFETY: files are open during the calls, and the reader borrows the memory it points to.
        let handle = result_of(|handle: *mut u64| unsafe {
            match route {
                Route::Memory => {
                    hsa_call!(api.code_object_reader_create_from_memory, start, size, handle.cast())
                }
                Route::File => {
                    hsa_call!(
                        api.code_object_reader_create_from_file,
                        file(&[object]).as_raw_fd(),
                        handle.cast()
                    )
                }
                Route::Range | Route::RangeOldGetter => {
                    let create = self.loader(route).code_object_reader_create_from_file_with_offset_size;
                    hsa_call!(
                        create,
                        file(&[MARGIN, object, MARGIN]).as_raw_fd(),
                        MARGIN.len(),
                        size,
                        handle.cast()
                    )
                }
                Route::Deserialize => {
                    hsa_call!(
                        api.code_object_deserialize,
                        object.to_vec().as_mut_ptr().cast(),
                        size,
                        null(),
                        handle.cast()
                    )
                }
            }
        })?;
        Ok(Reader { hsa: self, handle, route, bytes: PhantomData })
    }

    /// A reader on a file that is open already.
    pub fn file_reader(&self, file: &File) -> Result<Reader<'_>, Failure> {
        let create = self.api.code_object_reader_create_from_file;
        // SAFETY: the file is open.
        let reader: hsa_code_object_reader_t =
            result_of(|reader| unsafe { hsa_call!(create, file.as_raw_fd(), reader) })?;
        Ok(Reader { hsa: self, handle: reader.handle, route: Route::File, bytes: PhantomData })
    }

    /// A load into the null executable. Tools do their part, and then the runtime turns it down.
    pub fn load_into_nothing(&self, gpu: usize, reader: &Reader<'_>) -> hsa_status_t {
        let nothing = ManuallyDrop::new(Executable { hsa: self, handle: hsa_executable_t::default() });
        nothing.load(gpu, reader).map_or_else(|failure| failure.0, |()| HSA_STATUS_SUCCESS)
    }

    pub fn executable(&self) -> Executable<'_> {
        let (profile, rounding) = (HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        // SAFETY: options may be null.
        let create =
            |handle| unsafe { hsa_call!(self.api.executable_create_alt, profile, rounding, null(), handle) };
        Executable { hsa: self, handle: result_of(create).unwrap() }
    }

    /// Loads and freezes `object` for one GPU. The reader is gone before the freeze.
    pub fn load(&self, object: &[u8], gpu: usize, route: Route) -> Result<Executable<'_>, Failure> {
        let executable = self.executable();
        executable.load(gpu, &self.reader(object, route)?)?;
        executable.freeze()?;
        Ok(executable)
    }
}

pub struct Reader<'a> {
    hsa: &'a Hsa,
    pub handle: u64,
    route: Route,
    bytes: PhantomData<&'a [u8]>,
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let (api, handle) = (&self.hsa.api, self.handle);
        // SAFETY: the handle is of the kind that the route makes, and is not used again.
        let status = unsafe {
            match self.route {
                Route::Deserialize => hsa_call!(api.code_object_destroy, hsa_code_object_t { handle }),
                _ => hsa_call!(api.code_object_reader_destroy, hsa_code_object_reader_t { handle }),
            }
        };
        check(status).unwrap();
    }
}

pub struct Executable<'a> {
    hsa: &'a Hsa,
    pub handle: hsa_executable_t,
}

/// An object as it lies in the GPU's memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Loaded {
    /// Where debuggers are told to find the object.
    pub uri: String,
    /// The offset of each kernel's descriptor in the image, by the kernel's name.
    pub kernels: BTreeMap<String, usize>,
    /// All segments; an offset in it is an address of the object.
    #[serde(skip)]
    pub image: Vec<u8>,
}

impl Executable<'_> {
    pub fn load(&self, gpu: usize, reader: &Reader<'_>) -> Result<(), Failure> {
        let (api, agent, handle) = (&self.hsa.api, self.hsa.gpus[gpu], reader.handle);
        // SAFETY: all handles are alive; options and the result may be null.
        check(unsafe {
            if reader.route == Route::Deserialize {
                hsa_call!(
                    api.executable_load_code_object,
                    self.handle,
                    agent,
                    hsa_code_object_t { handle },
                    null()
                )
            } else {
                let reader = hsa_code_object_reader_t { handle };
                hsa_call!(
                    api.executable_load_agent_code_object,
                    self.handle,
                    agent,
                    reader,
                    null(),
                    null_mut()
                )
            }
        })
    }

    /// Uploads the code to the GPU.
    pub fn freeze(&self) -> Result<(), Failure> {
        // SAFETY: the handle is alive, and options may be null.
        check(unsafe { hsa_call!(self.hsa.api.executable_freeze, self.handle, null()) })
    }

    /// Reads the one object of a frozen executable back. The host must be able to read the GPU's
    /// memory, as it can the simulator's.
    pub fn read_back(&self) -> Loaded {
        let (api, loader) = (&self.hsa.api, self.hsa.loader(Route::Memory));
        // SAFETY: the handles are alive, and each attribute is read into a value of its documented type.
        unsafe {
            let object = self.list(loader.executable_iterate_loaded_code_objects)[0];
            let info =
                |attribute, value| hsa_call!(loader.loaded_code_object_get_info, object, attribute, value);
            let base = word(info, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE);
            let size = word(info, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE);
            let uri_length = HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH;
            let uri = text_of(uri_length, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI, info).unwrap();

            let kernels = self.list(api.executable_iterate_symbols).into_iter().filter_map(|symbol| {
                let info =
                    |attribute, value| hsa_call!(api.executable_symbol_get_info, symbol, attribute, value);
                (word(info, HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == HSA_SYMBOL_KIND_KERNEL as usize).then(|| {
                    let name = text_of(
                        HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH,
                        HSA_EXECUTABLE_SYMBOL_INFO_NAME,
                        info,
                    );
                    let descriptor = word(info, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT) - base;
                    (name.unwrap().trim_end_matches(".kd").to_owned(), descriptor)
                })
            });
            let image = std::slice::from_raw_parts(base as *const u8, size).to_vec();
            Loaded { uri, kernels: kernels.collect(), image }
        }
    }

    /// Everything that `iterate` visits in this executable.
    unsafe fn list<T>(&self, iterate: Iterate<T>) -> Vec<T> {
        unsafe extern "C" fn note<T>(_: hsa_executable_t, item: T, items: *mut c_void) -> hsa_status_t {
            // SAFETY: the context is the vector below.
            unsafe { &mut *items.cast::<Vec<T>>() }.push(item);
            HSA_STATUS_SUCCESS
        }
        // SAFETY: the handle is alive, and the vector outlives the iteration.
        result_of(|items: *mut Vec<T>| unsafe { hsa_call!(iterate, self.handle, Some(note), items.cast()) })
            .unwrap()
    }
}

type Visit<T> = Option<unsafe extern "C" fn(hsa_executable_t, T, *mut c_void) -> hsa_status_t>;
type Iterate<T> = Option<unsafe extern "C" fn(hsa_executable_t, Visit<T>, *mut c_void) -> hsa_status_t>;

/// An attribute of at most 64 bits.
fn word(get: impl Fn(u32, *mut c_void) -> hsa_status_t, attribute: u32) -> usize {
    result_of(|value: *mut usize| get(attribute, value.cast())).unwrap()
}

impl Drop for Executable<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        check(unsafe { hsa_call!(self.hsa.api.executable_destroy, self.handle) }).unwrap();
    }
}
