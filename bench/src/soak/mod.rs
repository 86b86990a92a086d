//! A mixed workload in a process that is killed at random, with a standby following throughout.

mod acknowledged;
mod follower;
mod model;
mod script;
mod settings;
mod sizes;
mod tables;
mod writer;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use latchwork::Database;
use latchwork_bench_job::{Result, files, positive_seconds};

use acknowledged::Acknowledged;
use follower::Follower;
use model::Model;
use settings::{Layout, Settings};
use sizes::Sizes;
pub use writer::Writer;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value = "20", value_parser = positive_minutes)]
    minutes: Duration,
    /// The mean time for which the writer lives
    #[arg(long, default_value = "10", value_parser = positive_seconds)]
    kill_seconds: Duration,
    #[command(flatten)]
    settings: Settings,
    /// Where to work. After a failure the databases are left there
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    directory: PathBuf,
}

fn positive_minutes(text: &str) -> Result<Duration> {
    Ok(positive_seconds(text)?.checked_mul(60).ok_or("it is too long")?)
}

pub fn run(arguments: &Arguments) -> Result {
    let directory = files::scratch_in(&arguments.directory)?;
    soak(arguments, directory.path())
        .map_err(|error| format!("{error}\nThe files are in {}", directory.keep().display()).into())
}

fn soak(arguments: &Arguments, directory: &Path) -> Result {
    let settings = &arguments.settings;
    let layout = Layout::within(directory);
    let script = settings.script();
    let options = settings.options();
    let mut model = Model::new(script);
    let acknowledged = Acknowledged::create(&layout.acknowledged, script.writers)?;
    let primary = Database::open(&layout.primary, &options)?;
    tables::create(&mut primary.connect(), script)?;
    primary.sync()?;
    latchwork::backup(&layout.primary, &layout.standby)?;
    primary.close()?;
    let mut follower = Follower::start(&layout, &options)?;

    let started = Instant::now();
    let mut kills = 0;
    let mut paused = Duration::ZERO;
    let mut sizes = Sizes::start(arguments.minutes);
    while started.elapsed() < arguments.minutes {
        let life = arguments.kill_seconds.mul_f64(2.0 * fastrand::f64());
        let left = arguments.minutes.saturating_sub(started.elapsed());
        paused += writer::run_and_kill(directory, settings, life.min(left), &follower)?;
        kills += 1;
        // This writes nothing, so the next writer still has the crash to recover from.
        let crashed = Database::open_read_only(&layout.primary, &options)?;
        (model.catch_up_with(&crashed, &acknowledged).and_then(|()| model.compare(&crashed)))
            .map_err(|error| format!("after kill {kills}: {error}"))?;
        crashed.close()?;
        follower = follower.still_following()?;
        sizes.sample(&layout, started.elapsed(), kills, model.transactions())?;
    }
    if model.transactions() == 0 {
        return Err("the writer never lived long enough to commit".into());
    }
    println!("Nothing acknowledged was lost in {kills} kills");
    println!("The writer waited {} s for the standby", paused.as_secs());

    let primary = Database::open(&layout.primary, &options)?;
    model.compare_and_check(&primary).map_err(|error| format!("the primary: {error}"))?;
    primary.close()?;
    let standby = follower.finish()?;
    model
        .compare_and_check(&standby.database())
        .map_err(|error| format!("the standby: {error}"))?;
    standby.close()?;
    println!("The standby equals the primary, and both pass `check`");
    sizes.judge(settings.most_log_bytes())
}
