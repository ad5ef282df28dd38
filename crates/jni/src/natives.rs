//! The `native` methods of the package `pennon.spark.bridge`.
//!
//! The driver's calls are each one [`Request`]. A task holds a reader, a writer, a searcher or a
//! blob fetcher by its address. Each has a Java class and methods of its own, so none can be taken for another.

use jni::{
    Env, EnvUnowned,
    objects::{JClass, JString},
    sys::jlong,
};
use pennon::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    arrays::{self, Lender},
    decode, encode,
    exception::guarded,
    invalid,
    reader::Reader,
    references::BlobSources,
    request::Request,
    search::Searcher,
    writer::Writer,
};

fn text(env: &Env, string: &JString) -> Result<String> {
    string.try_to_string(env).map_err(|error| invalid(error.to_string()))
}

fn java_string<'local>(env: &mut Env<'local>, text: String) -> Result<JString<'local>> {
    env.new_string(text).map_err(|error| invalid(error.to_string()))
}

fn argument<T: DeserializeOwned>(env: &Env, json: &JString) -> Result<T> {
    // An executor is handed locations, and may never talk to a namespace before it must renew one.
    pennon_namespace::enable_renewal();
    decode(&text(env, json)?)
}

fn new_handle<T>(value: T) -> jlong {
    Box::into_raw(Box::new(value)) as jlong
}

/// `T` is what the `open` of the calling Java class makes.
fn with_handle<T, R>(handle: jlong, work: impl FnOnce(&mut T) -> R) -> R {
    // SAFETY: a `NativeHandle` passes only the address from its own class's `open`, not after
    // closing it, and makes one call at a time.
    work(unsafe { &mut *(handle as *mut T) })
}

/// `T` is what the `open` of the calling Java class makes.
fn free_handle<T>(env: &mut EnvUnowned, handle: jlong) {
    guarded(env, |_| {
        // SAFETY: a `NativeHandle` frees the address from its own class's `open` once, and uses
        // it no more.
        drop(unsafe { Box::from_raw(handle as *mut T) });
        Ok(())
    })
}

#[derive(Serialize)]
struct StorageReads {
    reads: u64,
    bytes: u64,
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_Native_run<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    request: JString<'local>,
) -> JString<'local> {
    guarded(&mut env, |env| {
        let reply = argument::<Request>(env, &request)?.run()?;
        java_string(env, reply)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeReader_open<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    task: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| Ok(new_handle(Lender::new(Reader::open(argument(env, &task)?)?))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeReader_next<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> jlong {
    guarded(&mut env, |_| {
        with_handle(handle, |reader: &mut Lender<Reader>| Ok(reader.lend(Reader::next)? as jlong))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeReader_bytesRead<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> jlong {
    guarded(&mut env, |_| {
        let stats = with_handle(handle, |reader: &mut Lender<Reader>| reader.source.io_stats());
        Ok(stats.bytes_read as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeReader_free<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    free_handle::<Lender<Reader>>(&mut env, handle)
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeWriter_open<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    job: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| Ok(new_handle(Writer::open(argument(env, &job)?)?)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeWriter_write<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    array: jlong,
) {
    guarded(&mut env, |_| {
        with_handle(handle, |writer: &mut Writer| {
            // SAFETY: `ArrowBuilder.export` gives an array in the layout of the writer's input
            // schema, with no release callback, and leaves it alone until this call returns.
            let rows = unsafe { arrays::copy_from_jvm(array as *const _, writer.input_type()) }?;
            writer.write(&rows)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeWriter_finish<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> JString<'local> {
    guarded(&mut env, |env| java_string(env, encode(&with_handle(handle, Writer::finish)?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeWriter_free<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    free_handle::<Writer>(&mut env, handle)
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeSearcher_open<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    task: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| Ok(new_handle(Lender::new(Searcher::open(argument(env, &task)?)?))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeSearcher_search<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    array: jlong,
) -> jlong {
    guarded(&mut env, |_| {
        with_handle(handle, |searcher: &mut Lender<Searcher>| {
            // SAFETY: as for a writer, in the layout of the searcher's input.
            let query =
                unsafe { arrays::copy_from_jvm(array as *const _, searcher.source.input_type()) }?;
            Ok(searcher.lend(|searcher| searcher.search(&query))? as jlong)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeSearcher_free<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    free_handle::<Lender<Searcher>>(&mut env, handle)
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeBlobFetcher_open<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    sources: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| Ok(new_handle(Lender::new(BlobSources::new(argument(env, &sources)?)))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeBlobFetcher_fetch<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    references: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| {
        let references: Vec<String> = argument(env, &references)?;
        with_handle(handle, |fetcher: &mut Lender<BlobSources>| {
            Ok(fetcher.lend(|sources| sources.bytes(&references).map(Some))? as jlong)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeBlobFetcher_size<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    reference: JString<'local>,
) -> jlong {
    guarded(&mut env, |env| {
        let reference = text(env, &reference)?;
        with_handle(handle, |fetcher: &mut Lender<BlobSources>| {
            Ok(fetcher.source.size(&reference)? as jlong)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeBlobFetcher_reads<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> JString<'local> {
    guarded(&mut env, |env| {
        let tables =
            with_handle(handle, |fetcher: &mut Lender<BlobSources>| fetcher.source.io_stats());
        let reads = tables.iter().map(|stats| stats.reads).sum();
        let bytes = tables.iter().map(|stats| stats.bytes_read).sum();
        java_string(env, encode(&StorageReads { reads, bytes })?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_pennon_spark_bridge_NativeBlobFetcher_free<'local>(
    mut env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    free_handle::<Lender<BlobSources>>(&mut env, handle)
}
