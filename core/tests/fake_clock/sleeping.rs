//! When a send has to wake the sender.

use std::sync::atomic::Ordering::Relaxed;

use crate::rig::*;

#[test]
fn a_steady_stream_wakes_the_sender_once_and_a_pause_lets_it_sleep() {
    let mut rig = Rig::new(&[("linger.ms", "5")]);
    let topic = rig.warm_up();
    for _ in 0..3 {
        rig.run_for(ms(2000));
        assert!(rig.sender.poll_timeout() > rig.now + ms(1000), "an idle sender keeps no watch");
        rig.alarms.store(0, Relaxed);
        // Some of these find the last batch answered, and no other open.
        for _ in 0..100 {
            assert!(rig.sender.try_sleep());
            rig.send(&topic, 0).unwrap();
            rig.run_for(ms(4));
        }
        assert_eq!(rig.alarms.load(Relaxed), 1);
    }
}
