//! Errors and panics as `PennonException`s.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::{
    Env, EnvUnowned, JValue, errors::ThrowRuntimeExAndDefault, jni_sig, jni_str,
    objects::JThrowable,
};
use pennon::{ErrorKind, Result};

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
pub fn guarded<'local, T: Default + 'local>(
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
