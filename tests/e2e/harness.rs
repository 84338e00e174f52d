//! Gives each test a lab, checks the promises after it, and reports on a failure.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use lab::base::pace::Pace;
use lab::{Cluster, Lab};
use libtest_mimic::{Arguments, Failed, Trial};

/// Tests mostly wait, so more of them than there are cores run at once. Up to as many again
/// join them while the processor has time to spare.
const TESTS_PER_CORE: usize = 3;

/// The slowest tests, those of `make soak-kills`, take about five minutes.
const LONGEST_TEST: Duration = Duration::from_mins(15);

/// Topics with tests of a minute or more. They start first, or the run would end with them alone.
const SLOW_TOPICS: [&str; 5] =
    ["unkind_cluster::a_hundred", "kill_points::", "outages::", "noisy_neighbour::", "plain_kubernetes::"];

thread_local! {
    /// `Some` on a thread that runs a test; then it takes the message of a panic.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub struct Test {
    name: String,
    alone: bool,
    body: Box<dyn FnOnce(&Lab) + Send>,
}

/// Lists a file's tests, each named `file::function`. One marked `: alone` gets its own control plane.
macro_rules! tests {
    ($($function:ident $(: $mark:ident)?),* $(,)?) => {
        vec![$($crate::harness::Test::new(module_path!(), stringify!($function), $function)$(.$mark())?),*]
    };
}

impl Test {
    pub fn new(module: &str, name: &str, body: impl FnOnce(&Lab) + Send + 'static) -> Self {
        Self { name: format!("{}::{name}", module.trim_start_matches("e2e::")), alone: false, body: Box::new(body) }
    }

    pub fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    fn run(self, shared: &OnceLock<Arc<Cluster>>, pace: &Pace) -> Result<(), Failed> {
        static ONE_EXTRA_CLUSTER: Mutex<()> = Mutex::new(());
        let _turn = self.alone.then(|| ONE_EXTRA_CLUSTER.lock().unwrap_or_else(PoisonError::into_inner));

        let product = Path::new(env!("CARGO_BIN_EXE_route-acme"));
        // Before the pace is asked, or the lulls of the cluster's start would let in too many tests at once.
        let shared = catch(|| (!self.alone).then(|| shared.get_or_init(|| Arc::new(Cluster::start()))))?;
        let _place = pace.enter();
        let _watchdog = watchdog(self.name);
        let lab = catch(|| match shared {
            Some(cluster) => Lab::sharing(cluster, product),
            None => Lab::alone(product),
        })?;
        let outcome = catch(|| {
            (self.body)(&lab);
            lab.finish();
        });
        outcome.map_err(|message| format!("{message}\n{}", catch(|| lab.report()).unwrap_or_else(|why| why)).into())
    }
}

/// Ends the whole run unless it is dropped in time. A thread cannot be stopped, and the lab's runtime may be what hangs.
fn watchdog(name: String) -> mpsc::Sender<()> {
    let (running, ended) = mpsc::channel();
    std::thread::spawn(move || {
        if ended.recv_timeout(LONGEST_TEST) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("{name} still runs after {LONGEST_TEST:?}, so the run is ended");
            std::process::exit(1);
        }
    });
    running
}

fn catch<T>(action: impl FnOnce() -> T) -> Result<T, String> {
    PANIC.set(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(action));
    let message = PANIC.take().unwrap_or_default();
    result.map_err(|_| message)
}

/// The slow tests, then the rest. Those with a control plane of their own take turns, so they are spread
/// over the first two thirds, where others fill their waits.
fn in_starting_order(tests: Vec<Test>) -> Vec<Test> {
    let is_slow = |test: &Test| SLOW_TOPICS.iter().any(|topic| test.name.starts_with(topic));
    let (mut slow, rest): (Vec<_>, Vec<_>) = tests.into_iter().partition(is_slow);
    let (alone, mut rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(|test| test.alone);
    let gap = rest.len() * 2 / 3 / alone.len().max(1);
    for (number, test) in alone.into_iter().enumerate() {
        rest.insert(number * (gap + 1), test);
    }
    slow.append(&mut rest);
    slow
}

pub fn run(tests: Vec<Test>) -> ExitCode {
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANIC.with_borrow_mut(|message| match message {
            Some(message) => *message = panic.to_string(),
            None => print_panic(panic),
        });
    }));

    let mut arguments = Arguments::from_args();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_least = arguments.test_threads.unwrap_or((cores * TESTS_PER_CORE).min(16));
    arguments.test_threads.get_or_insert(2 * at_least);

    let pace = Arc::new(Pace::new(at_least));
    let shared = Arc::new(OnceLock::new());
    let trials = in_starting_order(tests).into_iter().map(|test| {
        let (shared, pace) = (shared.clone(), pace.clone());
        Trial::test(test.name.clone(), move || test.run(&shared, &pace))
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
