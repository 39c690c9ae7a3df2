//! The replication stream, as a replica reads it.

use super::{Client, Reply, Server};
use std::io::Read;

pub struct Stream {
    replica: Client,
    marker: Client,
}

impl Stream {
    pub fn attach(server: &Server) -> Self {
        let mut replica = server.client();
        replica.send("SYNC");
        // The snapshot comes first: "$", its length, a line break, and its bytes.
        #[expect(clippy::unbuffered_bytes, reason = "a buffer would swallow the first commands")]
        let mut bytes = (&replica.socket).bytes().map(Result::unwrap);
        let head =
            bytes.by_ref().skip_while(|byte| *byte != b'$').take_while(|byte| *byte != b'\n');
        let len = String::from_utf8(head.collect()).unwrap()[1..].trim().parse().unwrap();
        assert_eq!(bytes.take(len).count(), len);
        let mut stream = Self { replica, marker: server.client() };
        stream.drain();
        stream
    }

    /// The commands since the last look.
    pub fn drain(&mut self) -> Vec<Reply> {
        self.marker.ok("PUBLISH mark here");
        let commands = std::iter::repeat_with(|| self.replica.receive().expect("a command"));
        let since = commands.take_while(|command| !command[0].is("PUBLISH"));
        since.filter(|command| !command[0].is("SELECT")).collect()
    }

    /// The names of the commands since the last look, without the MULTI and EXEC that Redis 6.2
    /// puts around even a single one.
    pub fn names(&mut self) -> String {
        let names: Vec<_> = self.drain().iter().map(|command| command[0].to_string()).collect();
        match &names[..] {
            [multi, only, _] if multi == "MULTI" => only.clone(),
            _ => names.join(" "),
        }
    }
}
