//! A flood of new keys fills the store, and switches no limit off.

use crate::servers::Launch;
use crate::support::{patient, without_module};
use weir_client::{Charge, Error, OnError, Reason, Weir};

async fn guesses_that_pass(weir: &Weir, key: &str, limit: &str) -> usize {
    let mut passed = 0;
    for _ in 0..50 {
        passed += usize::from(weir.take(key, limit).await.unwrap().allowed);
    }
    passed
}

#[tokio::test]
async fn a_full_server_decides_on_its_keys_and_the_process_on_new_ones() {
    for (has_module, on_error) in [true, false].into_iter().flat_map(|has_module| {
        [OnError::Raise, OnError::Allow, OnError::Local { share: 1.0 }].map(|it| (has_module, it))
    }) {
        let server = if has_module { Launch::weir() } else { Launch::managed() }.start();
        let builder = if has_module { patient(server.url()) } else { without_module(server.url()) };
        let weir = builder.on_error(on_error).build().unwrap();
        weir.share("login", "5/h").await.unwrap();
        assert!(weir.take("old", "@login").await.unwrap().allowed);
        weir.suspend_forever("banned").await.unwrap();
        weir.set_stock("seats", 9).await.unwrap();
        server.client().ok("CONFIG SET maxmemory 1");

        assert_eq!(guesses_that_pass(&weir, "old", "@login").await, 4);
        assert_eq!(guesses_that_pass(&weir, "new", "@login").await, 5);
        let (old, new) = (weir.take("old", "@login"), weir.take("new", "@login"));
        let (old, new) = tokio::join!(old, new);
        assert_eq!([old.unwrap().degraded, new.unwrap().degraded], [false, true]);
        assert!(weir.throttle("cell", 0, 1, 3_600, 1).await.unwrap().allowed);
        assert!(!weir.throttle("cell", 0, 1, 3_600, 1).await.unwrap().allowed);

        let both = [Charge::new("newer", "@login"), Charge::new("banned", "@login")];
        assert_eq!(weir.take_all(&both).await.unwrap().reason, Reason::Suspended);
        match weir.take("seats", "stock").id("order").await {
            Ok(sale) => assert!(!sale.allowed && on_error != OnError::Raise),
            Err(error) => assert!(matches!(error, Error::Full(_)) && on_error == OnError::Raise),
        }
    }
}

#[tokio::test]
async fn invented_keys_push_out_only_their_own_kind() {
    let in_memory = Weir::builder("memory://").max_keys(1_000).build().unwrap();
    in_memory.suspend("banned", Some(crate::support::LONG)).await.unwrap();
    let mut passed = 0;
    for round in 0..20 {
        for key in 0..1_500 {
            assert!(
                in_memory.take(&format!("{round}:{key}"), "@api 1000/d").await.unwrap().allowed
            );
        }
        passed += guesses_that_pass(&in_memory, "ann", "@login 5/h").await;
    }
    assert_eq!((passed, in_memory.dropped_keys()), (5, 29_002));
    assert_eq!(guesses_that_pass(&in_memory, "banned", "@login 5/h").await, 0);
}
