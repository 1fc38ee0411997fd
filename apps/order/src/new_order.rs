//! What a caller may order. A value that breaks a rule never gets past deserialization.

use contracts::Amount;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use utoipa::ToSchema;

use crate::token;

/// An order to place. An unknown field is refused, so that a misspelt one is not silently ignored.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(example = json!({"product": "Computer", "amount": "199.00"}))]
pub struct NewOrder {
    /// What is ordered: text of any script, not blank, without control characters.
    #[serde(deserialize_with = "product")]
    #[schema(
        min_length = 1,
        max_length = 200,
        pattern = r"^[^\x00-\x1f\x7f-\x9f]*[^\x00-\x20\x7f-\xa0\u1680\u2000-\u200f\u2028\u2029\u202f\u205f\u2060\u3000\ufeff][^\x00-\x1f\x7f-\x9f]*$"
    )]
    pub product: String,
    #[schema(schema_with = Amount::input_schema)]
    pub amount: Amount,
    /// The provider's token. One that could hold a card number is refused. The simulated gateway approves
    /// `pm_card_visa`, declines `pm_card_visa_chargeDeclined`, asks for 3-D Secure on
    /// `pm_card_authenticationRequired`, and otherwise decides by chance.
    #[serde(default, deserialize_with = "payment_method")]
    #[schema(max_length = 255, pattern = r"^\s*[!-~]*[A-Za-z][!-~]*\s*$")]
    pub payment_method: Option<String>,
}

fn product<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    let invisible = |c: char| c.is_whitespace() || matches!(c, '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}');
    if text.chars().all(invisible) {
        Err(Error::custom("must not be blank"))
    } else if text.chars().count() > 200 {
        Err(Error::custom("must be at most 200 characters"))
    } else if text.contains(char::is_control) {
        Err(Error::custom("must not hold control characters, such as line breaks and tabs"))
    } else {
        Ok(text)
    }
}

/// Replaces serde's own error, which would quote a card number.
fn payment_method<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Option::<String>::deserialize(deserializer) {
        Ok(None) => Ok(None),
        Ok(Some(text)) if text.chars().count() <= 255 && token::is_token(text.trim()) => {
            Ok(Some(text.trim().to_owned()))
        }
        _ => Err(Error::custom(
            "must be the provider's token, such as pm_card_visa: at most 255 ASCII characters without spaces, \
             and never card data or as many digits as a card number has",
        )),
    }
}
