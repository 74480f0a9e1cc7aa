//! Bounds on what it takes to compile a template.

use minijinja::machinery::{Token, tokenize};

/// MiniJinja compiles a row of operators, and a row of `elif`, by recursion.
const MAX_OPERATORS_IN_A_TAG: usize = 500;
const MAX_ELIFS: usize = 300;

/// A source that gives the same text. The compiler works out `'a' * 100000000` itself, beyond any budget, but leaves alone
/// what has a filter in it. So each product gets the further factor `1|int`.
pub(crate) fn safe_to_compile(source: &str) -> Result<String, String> {
    let (mut safe, mut copied) = (String::new(), 0);
    let (mut operators, mut elifs, mut begins_an_argument) = (0, 0, false);
    // The compiler reports what can't be read.
    for (token, span) in tokenize(source, false, Default::default(), Default::default()).map_while(Result::ok)
    {
        match token {
            Token::VariableStart | Token::BlockStart => operators = 0,
            Token::Ident("elif") => elifs += 1,
            Token::Ident(word) if !["not", "and", "or", "if", "is"].contains(&word) => {}
            Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Float(_)
            | Token::Comma
            | Token::Colon => {}
            Token::BraceOpen | Token::BraceClose | Token::BracketClose | Token::ParenClose => {}
            Token::BracketOpen if begins_an_argument => {}
            Token::Mul if !begins_an_argument => {
                let end = span.end_offset as usize;
                safe.extend([&source[copied..end], "(1|int)*"]);
                copied = end;
                operators += 2;
            }
            _ => operators += 1,
        }
        if operators > MAX_OPERATORS_IN_A_TAG {
            return Err(format!("line {}: the expression is too long; split it with `set`", span.start_line));
        }
        if elifs > MAX_ELIFS {
            return Err(format!(
                "it has over {MAX_ELIFS} `elif`; look the text up, as in `{{'a': 'A'}}[nodeId]`"
            ));
        }
        begins_an_argument = matches!(token, Token::ParenOpen | Token::Comma);
    }
    Ok(safe + &source[copied..])
}
