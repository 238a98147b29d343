//! Writes a failure to a scenario file.

use std::{
    io,
    path::{Path, PathBuf},
};

use nodelab_report::files::{self, Staged};

use super::Failure;

impl Failure {
    /// Makes the folder if need be, and fails unless [`write`](Self::write) could use it.
    pub fn prepare_folder(folder: &Path) -> io::Result<()> {
        files::prepare_folder(folder)
    }

    /// Writes the failure's scenario into a folder as `chaos-SEED-CLOUD.yaml`, and returns that path. If a
    /// file that chaos did not write has the name, a number is added, so that neither file is lost.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        let file = &self.scenario.file;
        let yaml = self.scenario.to_yaml();
        let cloud = file
            .clouds
            .first()
            .map_or("plug-in", |cloud| cloud.as_str());
        let opening = format!("version: {}\nname: {}\n", file.version, file.name);
        let mut place = folder.join(format!("{}-{cloud}.yaml", file.name));
        for number in 2.. {
            match files::check_place(&place, |head| head.starts_with(&opening)) {
                Ok(()) => break,
                Err(error) if place.symlink_metadata().is_err() => return Err(error),
                Err(_) => place = folder.join(format!("{}-{cloud}-{number}.yaml", file.name)),
            }
        }
        Staged::new(&place, yaml.as_bytes())?.publish()?;
        Ok(place)
    }
}
