//! `nodelab fault`.

use anyhow::{Context, Result, bail};
use nodelab_input::Source;
use nodelab_mock_cloud::{Fault, FaultStatus};
use reqwest::{Method, Url};
use serde_json::Value;

use super::{Exit, Output, output::table};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodelab fault add stockout group=spot id=no-spot
  nodelab fault add '{kind: throttle, call: read, for: 2m}'
  nodelab fault lift no-spot")]
pub(crate) struct Args {
    /// The running mock
    #[arg(
        long,
        global = true,
        default_value = "http://127.0.0.1:4566",
        value_name = "URL"
    )]
    mock: Url,
    /// The token of a mock that requires one
    #[arg(
        long,
        global = true,
        env = "NODELAB_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    mock_token: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a rule, and print its id
    #[command(
        after_help = "Examples:\n  nodelab fault add stockout group=spot id=no-spot\n  nodelab fault add '{kind: throttle, for: 2m}'"
    )]
    Add {
        /// A kind of fault, or a whole rule as YAML or JSON
        rule: String,
        /// The rest of the rule, with the keys of a scenario file
        #[arg(value_name = "KEY=VALUE")]
        fields: Vec<String>,
    },
    /// End a rule
    #[command(after_help = "Example:\n  nodelab fault lift no-spot")]
    Lift {
        /// The rule's id
        id: String,
    },
    /// Show every rule and how often it has struck
    #[command(after_help = "Example:\n  nodelab fault list --mock http://127.0.0.1:4566")]
    List,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    match &args.command {
        Command::Add { rule, fields } => {
            let reply = args
                .call(Method::POST, None, Some(&parse_rule(rule, fields)?))
                .await?;
            output.result(&reply, reply["id"].as_str().unwrap_or_default());
        }
        Command::Lift { id } => output.result(
            &args.call(Method::DELETE, Some(id), None).await?,
            format_args!("lifted {id}"),
        ),
        Command::List => {
            let rules: Vec<FaultStatus> =
                serde_json::from_value(args.call(Method::GET, None, None).await?)?;
            let row = |status: &FaultStatus| {
                let state = if status.ended { "ended" } else { "active" };
                let rule = serde_json::to_string(&status.rule).unwrap_or_default();
                [
                    status.id.clone(),
                    state.into(),
                    status.fired.to_string(),
                    rule,
                ]
            };
            output.result(
                &rules,
                table(["ID", "STATE", "FIRED", "RULE"], rules.iter().map(row)),
            );
        }
    }
    Ok(Exit::Success)
}

fn parse_rule(rule: &str, fields: &[String]) -> Result<Fault> {
    let mut object = match Source::new("the rule", rule).parse()? {
        Value::Object(object) => object,
        _ => [("kind".to_owned(), rule.into())].into_iter().collect(),
    };
    for field in fields {
        let (key, value) = field
            .split_once('=')
            .with_context(|| format!("{field:?} is not KEY=VALUE"))?;
        let number = value
            .parse()
            .ok()
            .filter(|number: &serde_json::Number| number.to_string() == value);
        object.insert(
            key.into(),
            number.map_or_else(|| value.into(), Value::Number),
        );
    }
    // Through YAML, where a number may stand for text, as in `group=2024`.
    let fault: Fault = Source::new("the rule", Value::Object(object).to_string()).parse()?;
    fault.check()?;
    Ok(fault)
}

impl Args {
    async fn call(&self, method: Method, id: Option<&str>, fault: Option<&Fault>) -> Result<Value> {
        // A URL would drop such a segment, and so name every rule.
        if let Some(id) = id.filter(|id| id.trim_matches('.').is_empty()) {
            bail!("no rule has the id {id:?}");
        }
        let mut url = self.mock.clone();
        let Ok(mut path) = url.path_segments_mut() else {
            bail!("--mock needs a URL such as http://127.0.0.1:4566")
        };
        path.clear().extend(["_nodelab", "faults"]).extend(id);
        drop(path);
        let client = reqwest::Client::builder()
            .no_proxy()
            .timeout(std::time::Duration::from_secs(30))
            .build()?;
        let mut request = client.request(method, url);
        if let Some(token) = &self.mock_token {
            request = request.bearer_auth(token.trim());
        }
        if let Some(fault) = fault {
            request = request.json(fault);
        }
        let no_mock = || {
            format!(
                "no nodelab mock answers at {}",
                self.mock.origin().ascii_serialization()
            )
        };
        let reply = request
            .send()
            .await
            .map_err(reqwest::Error::without_url)
            .with_context(no_mock)?;
        let reply: Value = reply
            .json()
            .await
            .map_err(reqwest::Error::without_url)
            .with_context(no_mock)?;
        match reply["error"].as_str() {
            Some(error) => bail!("{error}"),
            None => Ok(reply),
        }
    }
}
