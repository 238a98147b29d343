//! The variables that a user gives a core. Their values may be secrets, and are never shown.

use std::{collections::BTreeMap, fmt};

use nodelab_input::Problem;

use super::recipe::Recipe;

/// The placeholders that point a core at the run. A user may not replace a variable whose value in the profile has one.
const ADDRESSES: [&str; 4] = ["kubeconfig", "grpc", "mock.url", "mock.address"];

#[derive(Default)]
pub(super) struct UserEnv(pub(super) BTreeMap<String, String>);

impl UserEnv {
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// Refuses variables that no process can be given, and those that would point the core away from the mock.
    pub(super) fn check(&self, recipe: &Recipe) -> Result<(), Problem> {
        let own = recipe.env();
        for (name, value) in &self.0 {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(Problem::new("the name of a variable is empty or has a ="));
            }
            if value.contains('\0') {
                return Err(Problem::new(format!("the value of {name} has a NUL")));
            }
            let is_address = (own.get(name))
                .is_some_and(|text| ADDRESSES.iter().any(|address| text.mentions(address)));
            if is_address || name == "KUBECONFIG" {
                return Err(Problem::new(format!(
                    "{name} is set by nodelab, to keep the core on the mock; leave it out"
                )));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for UserEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
