//! Writes the client's results as RESP.

use redis_protocol::resp2::types::{OwnedFrame as Frame2, Resp2Frame};
use redis_protocol::resp3::types::{OwnedFrame as Frame3, Resp3Frame};
use redis_protocol::{resp2, resp3};
use weir_client::Error;
use weir_client::redis::Value;

/// An error is one line, which starts with its code.
pub type Reply = Result<Value, String>;

#[derive(Clone, Copy)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

pub fn error_line(error: Error) -> String {
    match error {
        Error::Command(line) => line,
        // Drivers send a command again after a server's own codes, such as LOADING or CLUSTERDOWN.
        // This call may have run, so it needs a code that none of them takes for harmless.
        Error::Unavailable(cause) => format!("UNAVAILABLE {cause}"),
        Error::Full(cause) => format!("OOM the server is full: {cause}"),
        Error::Overloaded(cause) => format!("OVERLOADED the gateway is overloaded: {cause}"),
        Error::Denied(cause) => format!("NOPERM the server denies the gateway access: {cause}"),
        other => format!("ERR {other}"),
    }
}

pub fn write(reply: Reply, protocol: Protocol, out: &mut Vec<u8>) {
    let (reply, start) = (reply.map_err(|line| line.replace(['\r', '\n'], " ")), out.len());
    let written = match protocol {
        Protocol::Resp2 => {
            let frame = reply.map_or_else(Frame2::Error, as_resp2);
            out.resize(start + frame.encode_len(false), 0);
            resp2::encode::encode(&mut out[start..], &frame, false)
        }
        Protocol::Resp3 => {
            let frame = reply.map_or_else(error_in_resp3, as_resp3);
            out.resize(start + frame.encode_len(false), 0);
            resp3::encode::complete::encode(&mut out[start..], &frame, false)
        }
    };
    out.truncate(start + written.expect("there is room for the frame"));
}

const UNKNOWN_TYPE: &str = "ERR the server's reply has a type that Weir doesn't use";

fn as_resp2(value: Value) -> Frame2 {
    match value {
        Value::Nil => Frame2::Null,
        Value::Okay => Frame2::SimpleString("OK".into()),
        Value::SimpleString(text) => Frame2::SimpleString(text.into()),
        Value::Int(number) => Frame2::Integer(number),
        Value::BulkString(bytes) => Frame2::BulkString(bytes),
        Value::Array(items) => Frame2::Array(items.into_iter().map(as_resp2).collect()),
        Value::Map(pairs) => {
            Frame2::Array(pairs.into_iter().flat_map(<[_; 2]>::from).map(as_resp2).collect())
        }
        _ => Frame2::Error(UNKNOWN_TYPE.into()),
    }
}

fn as_resp3(value: Value) -> Frame3 {
    let attributes = None;
    match value {
        Value::Nil => Frame3::Null,
        Value::Okay => Frame3::SimpleString { data: "OK".into(), attributes },
        Value::SimpleString(text) => Frame3::SimpleString { data: text.into(), attributes },
        Value::Int(data) => Frame3::Number { data, attributes },
        Value::BulkString(data) => Frame3::BlobString { data, attributes },
        Value::Array(items) => {
            Frame3::Array { data: items.into_iter().map(as_resp3).collect(), attributes }
        }
        Value::Map(pairs) => {
            let pairs = pairs.into_iter().map(|(name, value)| (as_resp3(name), as_resp3(value)));
            Frame3::Map { data: pairs.collect(), attributes }
        }
        _ => error_in_resp3(UNKNOWN_TYPE.into()),
    }
}

fn error_in_resp3(data: String) -> Frame3 {
    Frame3::SimpleError { data, attributes: None }
}
