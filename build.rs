//! Compiles `kernels/` into one fatbin for the CUDA back end. Without nvcc the fatbin is empty, and the binary
//! runs on the CPU alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Machine code is embedded for each of these that nvcc knows. CUDA 13 lacks the first, and 12.6 the last two.
const ARCHITECTURES: [u32; 8] = [70, 75, 80, 86, 89, 90, 100, 120];
/// Other GPUs from this one on compile the embedded PTX.
const PTX: u32 = 90;

fn main() {
    for path in ["build.rs", "kernels"] {
        println!("cargo::rerun-if-changed={path}");
    }
    for variable in ["NVCC", "CUDA_HOME"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (fatbin, log) = (out.join("kernels.fatbin"), out.join("ptxas.log"));
    let (major, oldest, report) = match find_nvcc() {
        Some((nvcc, major)) => {
            let architectures = architectures(&nvcc);
            (major, architectures[0], compile(&nvcc, &architectures, &fatbin))
        }
        None => {
            // Cargo hides this under `install --git`, so the binary says it too, wherever it would use a GPU.
            println!(
                "cargo::warning=no nvcc of CUDA 12 or later: this binary is for the CPU alone (scripts/run fetches one)"
            );
            fs::write(&fatbin, []).expect("OUT_DIR is writable");
            (0, 0, Vec::new())
        }
    };
    fs::write(log, report).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=KERNELS_CUDA_MAJOR={major}");
    println!("cargo::rustc-env=KERNELS_OLDEST_ARCHITECTURE={oldest}");
}

/// The first usable nvcc, with its major version. `NVCC` names one outright, and `NVCC=none` asks for none.
fn find_nvcc() -> Option<(PathBuf, u32)> {
    if let Some(named) = env::var_os("NVCC") {
        return (named != "none").then(|| usable(Path::new(&named)).expect("NVCC is not the path of nvcc 12 or later"));
    }
    let home = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let usual = ["/usr/local/cuda/bin", ".tools/cuda12/bin", ".tools/cuda/nvidia/cu13/bin"].map(PathBuf::from);
    let mut folders = home.into_iter().chain(env::split_paths(&path)).chain(usual);
    folders.find_map(|folder| usable(&folder.join(format!("nvcc{}", env::consts::EXE_SUFFIX))))
}

fn usable(nvcc: &Path) -> Option<(PathBuf, u32)> {
    // nvcc finds its other parts from its own path, so a link to it fails.
    let nvcc = nvcc.canonicalize().ok()?;
    let banner = String::from_utf8(Command::new(&nvcc).arg("--version").output().ok()?.stdout).ok()?;
    let major = banner.split_once("release ")?.1.split_once('.')?.0.parse().ok()?;
    (major >= 12).then_some((nvcc, major))
}

fn architectures(nvcc: &Path) -> Vec<u32> {
    let listed = Command::new(nvcc).arg("--list-gpu-code").output().expect("nvcc ran a moment ago").stdout;
    let listed = String::from_utf8_lossy(&listed);
    ARCHITECTURES.into_iter().filter(|sm| listed.split_whitespace().any(|name| name == format!("sm_{sm}"))).collect()
}

/// Returns ptxas's report of each kernel's registers and spills.
fn compile(nvcc: &Path, architectures: &[u32], fatbin: &Path) -> Vec<u8> {
    let result = Command::new(nvcc)
        .args(["-fatbin", "-O3", "-std=c++17", "--threads=0", "-Wno-deprecated-gpu-targets"])
        .args(["-Xptxas", "-v", "kernels/module.cu", "-o"])
        .arg(fatbin)
        .args(architectures.iter().map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}")))
        .arg(format!("-gencode=arch=compute_{PTX},code=compute_{PTX}"))
        .output()
        .expect("nvcc ran a moment ago");
    let errors = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success(), "nvcc failed; NVCC=none builds for the CPU only\n{errors}");
    result.stderr
}
