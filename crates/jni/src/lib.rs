//! The native half of the Spark connector: the methods of `pennon.spark.Native`.
//!
//! Requests and replies are JSON, and rows cross as `ArrowArray`s of the Arrow C Data Interface.
//! Every error and panic becomes a `PennonException`.

mod alter;
mod declare;
mod from_spark;
mod namespace;
mod properties;
mod reader;
mod references;
mod spark_types;
mod table;
mod to_spark;
mod worker;
mod write_job;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::{
    Env, EnvUnowned, JValue,
    errors::ThrowRuntimeExAndDefault,
    jni_sig, jni_str,
    objects::{JClass, JString, JThrowable},
    sys::jlong,
};
use pennon::{Error, ErrorKind, Result};
use serde::{Serialize, de::DeserializeOwned};

use worker::Worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// The error shows no part of the request, which may hold secrets.
fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| invalid(format!("a request is malformed at byte {}", error.column())))
}

/// Gives a function its request, and encodes its reply.
fn serve<Q: DeserializeOwned, R: Serialize>(
    request: &str,
    function: impl FnOnce(Q) -> Result<R>,
) -> Result<String> {
    let reply = function(decode(request)?)?;
    serde_json::to_string(&reply).map_err(|error| Error::caused_by(ErrorKind::Invalid, error))
}

fn run(operation: &str, request: &str) -> Result<String> {
    match operation {
        "describe" => serve(request, table::describe),
        "accepts_filter" => serve(request, table::accepts_filter),
        "delete_where" => serve(request, table::delete_where),
        "delete_rows" => serve(request, table::delete_rows),
        "plan" => serve(request, reader::plan),
        "alter" => serve(request, alter::apply),
        "check_schema" => serve(request, write_job::check_schema),
        "check_write" => serve(request, write_job::check),
        "commit" => serve(request, write_job::commit),
        "discard" => serve(request, write_job::discard),
        _ => serve(request, |request| namespace::run(operation, request)),
    }
}

/// `ErrorKind::NotFound` as `NOT_FOUND`.
fn condition(kind: ErrorKind) -> String {
    let words = format!("{kind:?}").chars().fold(String::new(), |mut words, letter| {
        if letter.is_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(letter);
        words
    });
    words.to_uppercase()
}

/// Runs the body of a native method, and throws whatever goes wrong in it.
fn guarded<'local, T: Default + 'local>(
    env: &mut EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let outcome = env.with_env(|env| -> jni::errors::Result<T> {
        let (kind, message) = match catch_unwind(AssertUnwindSafe(|| body(env))) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => (condition(error.kind()), error.to_string()),
            Err(panic) => {
                let text = pennon::panic_text(&*panic);
                ("INTERNAL".into(), format!("a bug in Pennon, please report it: {text}"))
            }
        };
        let (kind, message) = (env.new_string(kind)?, env.new_string(message)?);
        let exception = env.new_object(
            jni_str!("pennon/spark/PennonException"),
            jni_sig!("(Ljava/lang/String;Ljava/lang/String;)V"),
            &[JValue::Object(&kind), JValue::Object(&message)],
        )?;
        let exception = env.cast_local::<JThrowable>(exception)?;
        env.throw(exception).map(|()| T::default())
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

fn text(env: &Env, string: &JString) -> Result<String> {
    string.try_to_string(env).map_err(|error| invalid(error.to_string()))
}

fn reply<'local>(env: &mut Env<'local>, json: String) -> Result<JString<'local>> {
    env.new_string(json).map_err(|error| invalid(error.to_string()))
}

fn with_worker<T>(handle: jlong, work: impl FnOnce(&mut Worker) -> T) -> T {
    // SAFETY: `pennon.spark.Worker` passes only a handle from `open` that it has not closed,
    // and makes one call at a time.
    work(unsafe { &mut *(handle as *mut Worker) })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_run<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    operation: JString<'local>,
    request: JString<'local>,
) -> JString<'local> {
    guarded(&mut env, |env| {
        let json = run(&text(env, &operation)?, &text(env, &request)?)?;
        reply(env, json)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_open<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    kind: JString<'local>,
    request: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| {
        let worker = Worker::open(&text(env, &kind)?, &text(env, &request)?)?;
        Ok(Box::into_raw(Box::new(worker)) as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_ask<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    operation: JString<'local>,
    request: JString<'local>,
) -> JString<'local> {
    guarded(&mut env, |env| {
        let (operation, request) = (text(env, &operation)?, text(env, &request)?);
        reply(env, with_worker(handle, |worker| worker.ask(&operation, &request))?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_pull<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    request: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| {
        let request = text(env, &request)?;
        Ok(with_worker(handle, |worker| worker.pull(&request))? as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_push<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    array: jlong,
) {
    guarded(&mut env, |_| {
        // SAFETY: `ArrowBuilder.export` gives an array in the layout of the writer's input
        // schema, with no release callback, and leaves it alone until this call returns.
        with_worker(handle, |worker| unsafe { worker.push(array as *const _) })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_Native_close<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    guarded(&mut env, |_| {
        // SAFETY: `pennon.spark.Worker` closes a handle from `open` once, and uses it no more.
        drop(unsafe { Box::from_raw(handle as *mut Worker) });
        Ok(())
    })
}
