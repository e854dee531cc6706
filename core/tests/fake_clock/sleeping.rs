//! When a send has to wake the sender.

use super::fixture::*;

#[test]
fn a_steady_stream_wakes_the_sender_once_and_a_pause_lets_it_sleep() {
    let mut test = Fixture::new(&[("linger.ms", "5")]);
    let topic = test.warm_up();
    for _ in 0..3 {
        test.run_for(ms(2000));
        assert!(
            test.rig.sender.poll_timeout() > test.now() + ms(1000),
            "an idle sender keeps no watch"
        );
        test.rig.take_wake_ups();
        // Some of these find the last batch answered, and no other open.
        for _ in 0..100 {
            assert!(test.rig.sender.try_sleep());
            test.send(&topic, 0).unwrap();
            test.run_for(ms(4));
        }
        assert_eq!(test.rig.take_wake_ups(), 1);
    }
}
