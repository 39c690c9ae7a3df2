//! Keeps a request's `concurrent` slot while the response's body is sent.

use crate::Ticket;
use axum::body::{Body, Bytes};
use http::{Request, Response};
use http_body::{Body as HttpBody, Frame, SizeHint};
use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Moves the ticket into the response's body, if that is axum's. The layer must return the body
/// type of its service, and only axum's can wrap another.
pub fn attach<S, In>(response: &mut S::Response, ticket: &mut Option<Ticket>)
where
    S: tower_service::Service<Request<In>> + 'static,
    In: 'static,
{
    if let Some(response) = (response as &mut dyn Any).downcast_mut::<Response<Body>>() {
        let body = std::mem::take(response.body_mut());
        *response.body_mut() = Body::new(WithTicket { body, _ticket: ticket.take() });
    }
}

struct WithTicket {
    body: Body,
    _ticket: Option<Ticket>,
}

impl HttpBody for WithTicket {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
