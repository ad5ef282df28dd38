//! Folding letters to ASCII.

use unicode_normalization::char::decompose_compatible;

/// How Lance spells the letters that Unicode does not take apart.
fn spelling(letter: char) -> Option<&'static str> {
    const LETTERS: &str = "ßẞæÆœŒþÞøØłŁđĐðÐħĦŧŦŋŊıĸſ";
    const SPELT: &str = "ss SS ae AE oe OE th TH o O l L d D d D h H t T n N i k s";
    let is_near = matches!(letter, 'Æ'..='ſ' | 'ẞ');
    let place = is_near.then(|| LETTERS.chars().position(|own| own == letter))??;
    SPELT.split(' ').nth(place)
}

/// Appends the parts of `letter` that can be spelt in ASCII, or itself if it has none.
pub fn fold(letter: char, folded: &mut String) {
    let before = folded.len();
    decompose_compatible(letter, |part| match part.is_ascii() {
        true => folded.push(part),
        false => folded.extend(spelling(part)),
    });
    folded.extend((folded.len() == before).then_some(letter));
}
