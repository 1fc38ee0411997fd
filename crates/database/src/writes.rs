//! Several writes in one round trip. sqlx cannot pipeline, so they become the parts of one `WITH`.

use std::fmt::Write;

use sqlx::{
    Arguments, AssertSqlSafe, Decode, Encode, Error, PgExecutor, Postgres, Result, Row, Type, ValueRef,
    error::BoxDynError,
    postgres::{PgArguments, PgRow},
};

/// Writes that are sent together. They cannot see each other's rows, so no two may touch the same one.
#[derive(Default)]
#[must_use]
pub struct Writes {
    parts: String,
    results: String,
    /// The name of a write, its table, and how many rows it must return.
    expected: Vec<(&'static str, &'static str, usize)>,
    arguments: PgArguments,
    error: Option<BoxDynError>,
}

/// What [`Writes`] returned.
pub struct Results(Option<PgRow>);

impl Writes {
    /// Adds a statement, whose parameters count from `$1`. Bind them next.
    pub fn add(&mut self, name: &'static str, statement: &str) -> &mut Self {
        let start = if self.parts.is_empty() { "WITH" } else { "," };
        _ = write!(self.parts, "{start} {name} AS (");
        let mut pieces = statement.split('$');
        self.parts.extend(pieces.next());
        for piece in pieces {
            let (number, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
            let is_in_a_name = self.parts.ends_with(|c: char| c.is_alphanumeric() || "_$\"".contains(c));
            _ = match number.parse::<usize>() {
                Ok(number) if !is_in_a_name => write!(self.parts, "${}{rest}", self.arguments.len() + number),
                _ => write!(self.parts, "${piece}"),
            };
        }
        self.parts.push(')');
        self
    }

    /// Binds the next parameter of the last statement.
    pub fn bind<'q>(&mut self, value: impl Encode<'q, Postgres> + Type<Postgres>) -> &mut Self {
        self.error = self.error.take().or(self.arguments.add(value).err());
        self
    }

    /// Asks for the rows of a one-column `query` over what the writes return.
    pub fn select(&mut self, name: &'static str, query: &str) {
        _ = write!(self.results, ", ARRAY({query}) AS {name}");
    }

    /// Makes it an error if the write `name` to `table` returns any other number of rows.
    pub fn expect(&mut self, name: &'static str, table: &'static str, rows: usize) {
        self.select(name, &format!("SELECT count(*) FROM {name}"));
        self.expected.push((name, table, rows));
    }

    /// Sends them, if there are any.
    pub async fn execute(self, executor: impl PgExecutor<'_>) -> Result<Results> {
        if self.parts.is_empty() {
            return Ok(Results(None));
        }
        let statement = format!("{} SELECT NULL{}", self.parts, self.results);
        Ok(self.send(executor, statement).await?.0)
    }

    /// Sends them, and also returns the rows of the statement `name`, whose first column must never be null.
    pub async fn fetch(self, executor: impl PgExecutor<'_>, name: &str) -> Result<(Results, Vec<PgRow>)> {
        // A join on `false` gives each side rows of its own, with nulls for the other side's columns.
        let statement =
            format!("{} SELECT * FROM {name} FULL JOIN (SELECT NULL{}) AS results ON false", self.parts, self.results);
        self.send(executor, statement).await
    }

    /// The row that starts with a null holds the results.
    async fn send(self, executor: impl PgExecutor<'_>, statement: String) -> Result<(Results, Vec<PgRow>)> {
        self.error.map_or(Ok(()), |error| Err(Error::Encode(error)))?;
        let mut rows = sqlx::query_with(AssertSqlSafe(statement), self.arguments).fetch_all(executor).await?;
        let results = rows.iter().position(|row| row.try_get_raw(0).is_ok_and(|first| first.is_null()));
        let results = Results(results.map(|index| rows.swap_remove(index)));
        for (name, table, expected) in self.expected {
            let written: i64 = results.rows::<i64>(name)?.iter().sum();
            if written != expected as i64 {
                return Err(Error::InvalidArgument(format!("{table} took {written} of {expected} rows")));
            }
        }
        Ok((results, rows))
    }
}

impl Results {
    /// The rows that were asked for under `name`, or none if they were not.
    pub fn rows<T>(&self, name: &str) -> Result<Vec<T>>
    where
        Vec<T>: for<'r> Decode<'r, Postgres> + Type<Postgres>,
    {
        match self.0.as_ref().map(|row| row.try_get(name)) {
            None | Some(Err(Error::ColumnNotFound(_))) => Ok(Vec::new()),
            Some(rows) => rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_numbers_its_own_parameters() {
        let mut writes = Writes::default();
        writes.add("a", "DELETE FROM a WHERE x = $1 AND y = $2").bind(1).bind(2);
        writes.add("b", "INSERT INTO b (us$, a$1) VALUES ($1::text, $10, $1)");
        assert_eq!(
            writes.parts,
            "WITH a AS (DELETE FROM a WHERE x = $1 AND y = $2), b AS (INSERT INTO b (us$, a$1) VALUES ($3::text, $12, $3))"
        );
    }
}
