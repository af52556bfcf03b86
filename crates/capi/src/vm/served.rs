//! A machine behind the KFD interface.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use tempfile::TempDir;
use wavesmith_driver::{Driver, Gpus, Node};
use wavesmith_machine::config::MachineConfig;
use wavesmith_machine::{Fault, Host, Options};

use super::lock;
use crate::status::*;

/// The process that is opened with the machine. The id 0 means it too.
const LOCAL: u32 = 1;
const SYSFS_FOLDERS: [&str; 2] = ["sys/class/kfd/kfd/topology", "sys/class/drm"];

/// One opening of the device, with an address space of its own.
pub(super) struct Process {
    pub driver: Driver,
    pub file: OwnedFd,
}

#[derive(Default)]
struct Faults {
    first: Mutex<Option<Fault>>,
    news: Condvar,
}

impl Host for Faults {
    fn fault(&self, fault: &Fault) {
        lock(&self.first).get_or_insert_with(|| fault.clone());
        self.news.notify_all();
    }
}

#[derive(Default)]
struct Processes {
    open: BTreeMap<u32, Arc<Process>>,
    last_id: u32,
}

pub(super) struct Served {
    pub gpus: Gpus,
    /// The sysfs files, once somebody has asked for them, and their paths.
    sysfs: Mutex<Option<(TempDir, [CString; 2])>>,
    options: Options,
    faults: Arc<Faults>,
    processes: Mutex<Processes>,
}

impl Served {
    pub fn new(config: &MachineConfig) -> Result<Self> {
        let gpus = Gpus::new(config.device.clone(), config.gpus);
        let served = Self {
            gpus,
            sysfs: Mutex::default(),
            options: Options { threads: config.threads, ..Options::default() },
            faults: Arc::default(),
            processes: Mutex::default(),
        };
        served.open().map(|_| served)
    }

    /// The paths that stand for [`SYSFS_FOLDERS`].
    pub fn sysfs_paths(&self) -> Result<[*const c_char; 2]> {
        let write = || {
            let folder = TempDir::with_prefix("wavesmith-")?;
            self.gpus.write_topology(folder.path())?;
            let path = |tail| CString::new(folder.path().join(tail).into_os_string().into_vec());
            let [topology, drm] = SYSFS_FOLDERS.map(path);
            io::Result::Ok((folder, [topology?, drm?]))
        };
        let mut sysfs = lock(&self.sysfs);
        let files = sysfs.take().map_or_else(write, Ok).or_status(ROCJITSU_STATUS_ERROR)?;
        Ok(sysfs.insert(files).1.each_ref().map(|path| path.as_ptr()))
    }

    pub fn open(&self) -> Result<u32> {
        let driver = Driver::new(self.gpus.clone(), &self.options, self.faults.clone());
        let driver = driver.or_status(ROCJITSU_STATUS_OUT_OF_RESOURCES)?;
        let file = driver.open(Node::Kfd, true).or_status(ROCJITSU_STATUS_OUT_OF_RESOURCES)?;
        let Processes { open, last_id } = &mut *lock(&self.processes);
        *last_id += 1;
        open.insert(*last_id, Arc::new(Process { driver, file }));
        Ok(*last_id)
    }

    pub fn process(&self, id: u32) -> Result<Arc<Process>> {
        let process = lock(&self.processes).open.get(&id.max(LOCAL)).cloned();
        process
            .ok_or_else(|| format!("process {id} is not open"))
            .or_status(ROCJITSU_STATUS_INVALID_ARGUMENT)
    }

    pub fn close(&self, id: u32) -> Result {
        let process = self.process(id)?;
        lock(&self.processes).open.remove(&id.max(LOCAL));
        process.driver.fail_waits();
        Ok(())
    }

    pub fn close_all(&self) {
        let processes = std::mem::take(&mut lock(&self.processes).open);
        processes.values().for_each(|process| process.driver.fail_waits());
    }

    pub fn wait_for_exit(&self, requested: &AtomicBool) -> Result {
        let goes_on = |fault: &mut Option<Fault>| fault.is_none() && !requested.swap(false, SeqCst);
        let fault = self.faults.news.wait_while(lock(&self.faults.first), goes_on);
        let fault = fault.unwrap_or_else(PoisonError::into_inner);
        fault.as_ref().map_or(Ok(()), |fault| fail(ROCJITSU_STATUS_ERROR, fault))
    }

    pub fn notify(&self) {
        drop(lock(&self.faults.first));
        self.faults.news.notify_all();
    }
}
