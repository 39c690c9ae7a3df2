//! gRPC calls that a library would not make.

use crate::harness::Gateway;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use hyper::body::Bytes;

pub async fn connect(gateway: &Gateway) -> SendRequest<Bytes> {
    let stream = tokio::net::TcpStream::connect(&gateway.grpc).await.unwrap();
    let (client, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Begins a call that announces `announced` bytes, and sends `sent` of them.
pub async fn begin(
    client: &SendRequest<Bytes>,
    method: &str,
    announced: usize,
    sent: usize,
) -> (ResponseFuture, SendStream<Bytes>) {
    let request = hyper::Request::post(format!("http://gateway/{method}"));
    let request = request.header("content-type", "application/grpc").body(()).unwrap();
    let mut client = client.clone().ready().await.unwrap();
    let (response, mut stream) = client.send_request(request, false).unwrap();
    let bytes = [&[0][..], &(announced as u32).to_be_bytes(), &vec![0; sent]].concat();
    stream.send_data(bytes.into(), false).unwrap();
    (response, stream)
}
