//! Cedar's side. It prints its outcome for every transfer of every workload. Then, for each line
//! `WORKLOAD ROUND` that it reads, it prints the microseconds that a request of that round took.

mod cedar;
#[path = "../../src/workload.rs"]
mod workload;

use std::hint::black_box;

use cedar::Cedar;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let sides = workload::all().map(|workload| (Cedar::new(&workload.lists), workload));
    for (cedar, workload) in &sides {
        for transfer in &workload.transfers {
            println!("{}: {}", workload.name, cedar::outcome(&cedar.decide(transfer)));
        }
    }
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let (side, round) = line.split_once(' ').unwrap();
        let (cedar, workload) = &sides[side.parse::<usize>().unwrap()];
        println!("{}", workload.time(round.parse().unwrap(), |transfer| drop(black_box(cedar.decide(transfer)))));
    }
}
